// Command server runs Amend.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/kong"

	"github.com/amend/amend/internal/server"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/version"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200) // the heap is small, so by default it is collected many times a second under load
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softLimit())
	}
	var cli struct {
		settings.Settings
		Version kong.VersionFlag `help:"Print the version."`

		Serve       struct{} `cmd:"" default:"1" help:"Migrate and serve. This is the default."`
		RotateKeys  struct{} `cmd:"" help:"Re-encrypt stored values under AMEND_ENCRYPTION_KEY."`
		CheckConfig struct {
			File string `arg:"" optional:"" help:"The default is AMEND_CONFIG."`
		} `cmd:"" help:"Check an access file, without its secrets."`
		NewToken struct {
			Name string `arg:""`
		} `cmd:"" help:"Make a token, and the line for the access file."`
	}
	settings.DropEmpty()
	parsed := kong.Parse(&cli, kong.Name("amend-server"), kong.Vars{"version": "Amend " + version.String()},
		kong.Description("Amend changes one variable or probe of a live workload, and nothing else."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	s := server.Server{Settings: cli.Settings, Log: os.Stderr, Out: os.Stdout}
	var err error
	switch parsed.Selected().Name {
	case "serve":
		err = s.Serve(ctx)
	case "rotate-keys":
		err = s.RotateKeys(ctx)
	case "check-config":
		err = s.CheckConfig(cmp.Or(cli.CheckConfig.File, cli.Config))
	case "new-token":
		s.NewToken(cli.NewToken.Name)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "amend-server:", err)
		os.Exit(1)
	}
}

// softLimit is where Go begins to collect garbage harder: well inside the container's limit, and low enough for the process to stay under 400 MB.
func softLimit() int64 {
	const most = 300 << 20
	if container, err := memlimit.FromCgroup(); err == nil {
		return int64(min(container/4*3, most))
	}
	return most
}

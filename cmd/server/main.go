// Command server runs Amend.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/amend/amend/internal/server"
	"github.com/amend/amend/internal/settings"
	"github.com/amend/amend/internal/version"
)

func main() {
	var cli struct {
		settings.Settings
		Version kong.VersionFlag `help:"Print the version."`

		Serve      struct{} `cmd:"" default:"1" help:"Migrate and serve. This is the default."`
		RotateKeys struct{} `cmd:"" help:"Re-encrypt stored values under AMEND_ENCRYPTION_KEY."`
	}
	settings.DropEmpty()
	parsed := kong.Parse(&cli, kong.Name("server"), kong.Vars{"version": "Amend " + version.String()},
		kong.Description("Amend changes one variable or probe of a live workload, and nothing else."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	s := server.Server{Settings: cli.Settings, Log: os.Stderr, Out: os.Stdout}
	run := map[string]func(context.Context) error{"serve": s.Run, "rotate-keys": s.RotateKeys}[parsed.Command()]
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "server:", err)
		os.Exit(1)
	}
}

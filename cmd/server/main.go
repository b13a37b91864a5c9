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
	}
	settings.DropEmpty()
	kong.Parse(&cli, kong.Name("server"), kong.Vars{"version": "Amend " + version.String()},
		kong.Description("Amend changes one variable or probe of a live workload, and nothing else."))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := server.Server{Settings: cli.Settings, Log: os.Stderr, Out: os.Stdout}.Run(ctx)
	if err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "server:", err)
		os.Exit(1)
	}
}

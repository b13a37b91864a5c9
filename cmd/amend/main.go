// Command amend is Amend's command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/amend/amend/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cli.Run(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

// Package server puts Amend's parts together and runs them.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/engine"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/pulse"
	"github.com/amend/amend/internal/server/console"
	"github.com/amend/amend/internal/server/httpapi"
	"github.com/amend/amend/internal/server/logging"
	"github.com/amend/amend/internal/server/sandbox"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/server/webhook"
	"github.com/amend/amend/internal/service"
)

const (
	// firstScanWait is how long the start waits for discovery, so that short
	// names work at once when the platforms answer.
	firstScanWait = 3 * time.Second
	drainTimeout  = 10 * time.Second
	// The memory that data may take is shared out so. With the rest of the program, that keeps the process under 400 MB.
	strangersMemory, callersMemory, workersMemory = 68 << 20, 100 << 20, 48 << 20
)

// A Server is one replica.
type Server struct {
	Settings settings.Settings
	// Credential signs in to Azure. Nil means azidentity's default chain.
	Credential azcore.TokenCredential
	// AWS has the credentials and the addresses for ECS. Nil means the SDK's default chain.
	AWS *aws.Config
	// Workloads carries the requests to workloads, and to Prometheus. Nil means the network.
	Workloads http.RoundTripper
	// Log gets JSON lines, and Out what is meant for a person at a terminal.
	Log, Out io.Writer
	// Started, if set, is called with the server's address once it serves.
	Started func(url string)
}

// Run serves until ctx ends, then finishes what is under way and stops all that it started.
func (s Server) Run(ctx context.Context) error {
	if err := s.Settings.Check(); err != nil {
		return err
	}
	log := logging.New(s.Log, s.Settings.LogLevel)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Settings.Listen)
	if err != nil {
		return fmt.Errorf("AMEND_LISTEN: %w", err)
	}
	defer listener.Close()
	var simulated *sandbox.Clouds
	if s.Settings.Sandbox {
		if simulated, err = sandbox.Start(); err != nil {
			return err
		}
		defer simulated.Close()
		s.Settings, s.Credential, s.AWS, s.Workloads = simulated.Settings(s.Settings), sandbox.Credential, simulated.AWS(), simulated.Workloads()
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	azure, err := s.azure(registry)
	if err != nil {
		return err
	}
	asker := ask.Client{Transport: cmp.Or(s.Workloads, azure.transport)}
	platforms, err := s.platforms(ctx, azure, asker)
	if err != nil {
		return err
	}
	storage, err := openStorage(ctx, s.Settings, azure, log)
	if err != nil {
		return err
	}
	defer storage.close()
	azure.client.ShareBudgets(storage.store)

	set := s.Settings
	if set.StartPaused {
		if err := storage.store.SetPaused(ctx, true, change.System, "started with AMEND_START_PAUSED"); err != nil {
			return fmt.Errorf("AMEND_START_PAUSED: %w", err)
		}
		log.Warn("writing is paused until POST /v1/resume")
	}
	keeper, err := access.NewKeeper(ctx, set.Config, storage.adminToken, known, storage.store, log, registry)
	if err != nil {
		return fmt.Errorf("AMEND_CONFIG: %w", err)
	}
	if set.Sandbox && set.Config == "" {
		if err := keeper.Use([]byte(sandbox.Rules)); err != nil {
			return err
		}
	}
	reader := pulse.NewReader(storage.store, log)
	workers := engine.New(engine.Options{Workers: set.Workers, Lease: set.Lease, ValueRetention: set.ValueRetention, SecretRetention: set.SecretRetention,
		Limits: batch.Limits{WriteTimeout: set.WriteTimeout, Soak: set.Soak, MaxProbeSoak: set.MaxProbeSoak, RollbackGrace: set.RollbackGrace, ReadLag: set.ReadLag,
			RestartTime: set.SiteRestartTime, ScheduleGrace: set.ScheduleGrace},
		Rules: keeper.Rules, Asker: asker, Pulse: reader, Memory: &memory.Budget{Size: workersMemory, Queues: true},
	}, storage.store, platforms, log, registry)
	useCases := service.New(storage.store, platforms, keeper, reader, service.Times{Soak: set.Soak, Restart: set.SiteRestartTime, ReadLag: set.ReadLag, ScheduleGrace: set.ScheduleGrace}, log, workers.Wake)
	pages := console.Options{Service: useCases, Keeper: keeper, Store: storage.store, Log: log, LinkSignsIn: set.Sandbox}
	handler, err := httpapi.New(httpapi.Options{Console: pages.Mount, Service: useCases, Keeper: keeper, RateLimit: set.RateLimit,
		Memory: httpapi.Memory{Strangers: &memory.Budget{Size: strangersMemory}, Callers: &memory.Budget{Size: callersMemory}},
		Ready:  storage.store.Writable, Metrics: registry, Log: log})
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { workers.Run(ctx) })
	background.Go(func() { reader.Run(ctx) })
	background.Go(func() { keeper.Run(ctx) })
	background.Go(func() { useCases.RunTimers(ctx) })
	sender := webhook.NewSender(storage.store, keeper, set.PublicURL, log, registry)
	background.Go(func() { sender.Run(ctx, reader) })
	discover := func() { s.discover(ctx, &background, platforms.Platforms, workers) }
	if !set.Sandbox {
		discover()
	} else if err := simulated.Seed(ctx, storage.store, platforms, reader, log, workers.Wake, discover); err != nil && ctx.Err() == nil {
		log.Warn("the sample history is incomplete", "error", err)
	}

	url := "http://" + listener.Addr().String()
	log.Info("serving", "url", url)
	s.greet(url, storage)
	return serve(ctx, listener, handler, storage.lost, log)
}

// discover starts the scans, and waits a moment for the first of each.
func (s Server) discover(ctx context.Context, background *sync.WaitGroup, platforms []platform.Platform, workers *engine.Engine) {
	scanned := make(chan struct{}, len(platforms))
	for _, p := range platforms {
		background.Go(func() { workers.Scan(ctx, p, s.Settings.DriftInterval, func() { scanned <- struct{}{} }) })
	}
	var patience <-chan time.Time // the sandbox promises its names, so there it never runs out
	if !s.Settings.Sandbox {
		patience = time.After(firstScanWait)
	}
	for range platforms {
		select {
		case <-scanned:
		case <-patience:
			return
		}
	}
}

func (s Server) greet(url string, storage *storage) {
	switch {
	case s.Settings.Sandbox:
		fmt.Fprint(s.Out, sandbox.Greeting(url))
	case storage.tokenFile != "":
		fmt.Fprintf(s.Out, "Amend's console is at %s, and its API at %[1]s/docs. Try:\n\n  curl -H \"Authorization: Bearer $(cat '%s')\" %[1]s/v1/targets\n\n", url, storage.tokenFile)
	}
	if s.Started != nil {
		s.Started(url)
	}
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler, databaseLost <-chan struct{}, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      150 * time.Second, // beyond the longest Prefer: wait
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-databaseLost:
		return errors.New("the server's own Postgres has stopped; its log is in the data directory")
	case <-ctx.Done():
	}
	log.Info("stopping")
	drainCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(drainCtx); err != nil {
		log.Warn("some requests were cut short", "error", err)
	}
	return nil
}

// Package client is the Go client for Amend. The calls and types are generated
// from api/openapi.yaml; this file adds signing in, errors and waiting.
//
//	amend, err := client.New("https://amend.example", token)
//	change, err := amend.Submit(ctx, client.ChangeRequest{
//		Target:     "example-app",
//		Operations: []client.Operation{{Op: client.OpEnvSet, Name: "LEVEL", Value: new("debug")}},
//	}, nil)
//	change, err = amend.Wait(ctx, change.ID)
package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/repeat"
)

// patience is how long a server may stay unavailable before a call gives up.
const patience = 2 * time.Minute

// New returns a client that sends token with each request.
func New(server, token string, opts ...ClientOption) (*Client, error) {
	return NewClient(server, append(opts, WithRequestEditorFn(func(_ context.Context, req *http.Request) error {
		req.Header.Set("Authorization", "Bearer "+token)
		return nil
	}))...)
}

// Error makes a Problem the error of a refused call.
func (p *Problem) Error() string { return p.Detail }

// Decode reads the reply of a generated call. Any status but 2xx gives a *Problem.
//
//	targets, err := client.Decode[client.TargetList](amend.ListTargets(ctx, nil))
func Decode[T any](resp *http.Response, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		// A proxy's error page is no problem document.
		p := &Problem{Status: resp.StatusCode, Code: "unexpected_reply", Detail: "the server answered " + resp.Status}
		_ = json.NewDecoder(resp.Body).Decode(p)
		return nil, p
	}
	var v T
	if err := json.NewDecoder(resp.Body).Decode(&v); err != nil {
		return nil, fmt.Errorf("reading the server's reply: %w", err)
	}
	return &v, nil
}

// Submit sends a change, and tries again while the server is unavailable. It
// makes an idempotency key if params has none, so the change is made once.
func (c *Client) Submit(ctx context.Context, body ChangeRequest, params *SubmitChangeParams) (*Change, error) {
	var own SubmitChangeParams
	if params != nil {
		own = *params
	}
	if own.IdempotencyKey == nil {
		own.IdempotencyKey = new(rand.Text())
	}
	return Retry[Change](ctx, func() (*http.Response, error) { return c.SubmitChange(ctx, &own, body) })
}

// Wait returns a change once it is done, and outlasts a restart of the server.
func (c *Client) Wait(ctx context.Context, id string) (*Change, error) {
	for {
		change, err := Retry[Change](ctx, func() (*http.Response, error) {
			return c.GetChange(ctx, id, &GetChangeParams{Prefer: new("wait=30")})
		})
		if err != nil || change.Done {
			return change, err
		}
	}
}

// Retry decodes the reply of a call that is safe to repeat. For up to two
// minutes it repeats one that gets no answer, or 429, 503, or a gateway's error.
func Retry[T any](ctx context.Context, call func() (*http.Response, error)) (*T, error) {
	var giveUp time.Time
	for failures := 0; ; failures++ {
		resp, err := call() //nolint:bodyclose // Decode closes it
		wait := repeat.Backoff(failures, 200*time.Millisecond, 5*time.Second)
		if err == nil {
			seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			wait = max(wait, time.Duration(seconds)*time.Second)
		}
		v, err := Decode[T](resp, err)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		if err == nil || !passing(err) || time.Now().Add(wait).After(giveUp) {
			return v, err
		}
		if !repeat.Sleep(ctx, wait) {
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

func passing(err error) bool {
	p, answered := errors.AsType[*Problem](err)
	return !answered || p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable ||
		p.Code == "unexpected_reply" && (p.Status == http.StatusBadGateway || p.Status == http.StatusGatewayTimeout)
}

// ParsePort returns the port with a number or a name, or nil for "".
func ParsePort(text string) *Port {
	if text == "" {
		return nil
	}
	var port Port
	if number, err := strconv.Atoi(text); err == nil {
		_ = port.FromPort0(number) // a number or a string always encodes
	} else {
		_ = port.FromPort1(text)
	}
	return &port
}

// Title returns the actor's name, with whom it acts for.
func (a Actor) Title() string { return strings.TrimSuffix(a.Name+" for "+a.OnBehalfOf, " for ") }

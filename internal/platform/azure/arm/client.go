// Package arm is a thin client for Azure Resource Manager, on azcore's pipeline.
//
// It never retries: a second PATCH with the same body would replace arrays
// with stale ones, so callers start again from a read.
package arm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	armruntime "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
)

const callTimeout = 30 * time.Second

// Options configure a Client.
type Options struct {
	// Cloud comes from the Cloud function.
	Cloud      cloud.Configuration
	Credential azcore.TokenCredential
	Transport  http.RoundTripper
	Metrics    prometheus.Registerer
}

// A Client calls one ARM endpoint. Its errors are of type *remote.Error, or are memory.ErrFull.
type Client struct {
	pipeline runtime.Pipeline
	origin   *url.URL
	throttle *throttle
	// plain sends no token of its own.
	plain *http.Client
	// credential gives the tokens for audience.
	credential azcore.TokenCredential
	audience   string
}

// New returns a client. It makes no call, not even for a token.
func New(opts Options) (*Client, error) {
	origin, err := url.Parse(strings.TrimRight(opts.Cloud.Services[cloud.ResourceManager].Endpoint, "/"))
	if err != nil {
		return nil, fmt.Errorf("ARM endpoint: %w", err)
	}
	metrics := newMetrics(opts.Metrics)
	throttle := &throttle{metrics: metrics, limits: hourlyLimits}
	if opts.Cloud.ActiveDirectoryAuthorityHost == cloud.AzurePublic.ActiveDirectoryAuthorityHost {
		throttle.limits = tokenBuckets
	}
	pipeline, err := armruntime.NewPipeline("amend", "v1", signIn{opts.Credential},
		runtime.PipelineOptions{PerCall: []policy.Policy{throttle}},
		&azarm.ClientOptions{
			DisableRPRegistration: true,
			ClientOptions: policy.ClientOptions{
				Cloud:                           opts.Cloud,
				Retry:                           policy.RetryOptions{MaxRetries: -1},
				InsecureAllowCredentialWithHTTP: origin.Scheme == "http", // Cloud allows this only on loopback
				Transport:                       withoutRedirects(metrics.measure(sendGuard{memory.Transport(opts.Transport)})),
			},
		})
	if err != nil {
		return nil, fmt.Errorf("ARM pipeline: %w", err)
	}
	return &Client{pipeline: pipeline, origin: origin, throttle: throttle, plain: withoutRedirects(opts.Transport),
		credential: signIn{opts.Credential}, audience: opts.Cloud.Services[cloud.ResourceManager].Audience}, nil
}

func withoutRedirects(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// ShareBudgets has the client reckon with other replicas. Call it before any request.
func (c *Client) ShareBudgets(ledger Ledger) { c.throttle.ledger = ledger }

// Budget returns the request limits of the subscription in an ARM id.
func (c *Client) Budget(id string) platform.Budget { return c.throttle.budgetOf(id) }

// A Call addresses a resource.
type Call struct {
	// Path is an ARM id or a path below one, not escaped.
	Path       string
	APIVersion string
	// Query has any other parameters.
	Query url.Values
	// Action is the role action that the call needs, named if ARM denies it without saying.
	Action string
}

func (c *Client) address(call Call) string {
	u := *c.origin
	u.Path += call.Path
	query := url.Values{"api-version": {call.APIVersion}}
	maps.Copy(query, call.Query)
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String()
}

// Get decodes a resource into v, and returns the ETag header if there was one.
func (c *Client) Get(ctx context.Context, call Call, v any) (etag string, err error) {
	reply, err := c.read(ctx, http.MethodGet, c.address(call))
	if err != nil {
		return "", err
	}
	return reply.header.Get("ETag"), reply.decode(call.Action, v)
}

// Post runs an action that takes no body and is safe to repeat, and decodes its result into v unless that is nil.
func (c *Client) Post(ctx context.Context, call Call, v any) error {
	reply, err := c.read(ctx, http.MethodPost, c.address(call))
	if err != nil || v == nil && reply.status/100 == 2 {
		return err
	}
	return reply.decode(call.Action, v)
}

type reply struct {
	method string
	status int
	header http.Header
	body   []byte
}

// read is send for a request that is safe to make later.
func (c *Client) read(ctx context.Context, method, address string) (*reply, error) {
	reply, err := c.send(ctx, method, address, nil)
	for waitsItsTurn(ctx, remote.AsError(err)) {
		reply, err = c.send(ctx, method, address, nil)
	}
	return reply, err
}

// waitsItsTurn sleeps until a call that was held back may be made, if it is one that can wait.
func waitsItsTurn(ctx context.Context, held *remote.Error) bool {
	return held != nil && held.Code == remote.CodeThrottled && platform.ReservationOf(ctx).Priority.Patient() &&
		held.RetryAfter <= callTimeout && repeat.Sleep(ctx, held.RetryAfter)
}

// send makes one request and returns the reply, whatever its status.
func (c *Client) send(ctx context.Context, method, address string, prepare func(*policy.Request) error) (*reply, error) {
	// Addresses of next pages and of operations come from replies, and the
	// token would go wherever they point.
	if !c.owns(address) {
		return nil, &remote.Error{Class: remote.Denied, Code: "platform_foreign_address",
			Detail: fmt.Sprintf("ARM gave an address outside %s, which Amend does not follow", c.origin.Host)}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := runtime.NewRequest(ctx, method, address)
	if err == nil && prepare != nil {
		err = prepare(req)
	}
	if err != nil {
		return nil, unreachable(err)
	}
	req.Raw().Header.Set("Accept", "application/json")
	resp, err := c.pipeline.Do(req)
	if err != nil {
		return nil, unreachable(err)
	}
	defer resp.Body.Close()
	body, err := runtime.Payload(resp)
	if err != nil {
		return nil, unreachable(err)
	}
	return &reply{method: method, status: resp.StatusCode, header: resp.Header, body: body}, nil
}

func (c *Client) owns(address string) bool {
	u, err := url.Parse(address)
	// ARM writes its own address both with and without the default port.
	host := func(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Host), ":443") }
	return err == nil && u.User == nil && u.Scheme == c.origin.Scheme && host(u) == host(c.origin)
}

func (r *reply) decode(action string, v any) error {
	if r.status != http.StatusOK {
		return r.failure(action)
	}
	if err := json.Unmarshal(r.body, v, jsontext.AllowDuplicateNames(true)); err != nil {
		// The decoder's own message can quote a value.
		where := "it is not JSON"
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
			where = fmt.Sprintf("%q has an unexpected type", semantic.JSONPointer)
		}
		return &remote.Error{Class: remote.Transient, Code: remote.CodeUnavailable, Detail: "ARM's reply cannot be read: " + where}
	}
	return nil
}

// unreachable describes a request that got no reply.
func unreachable(err error) error {
	if e, ok := errors.AsType[*remote.Error](err); ok {
		return e
	} else if errors.Is(err, memory.ErrFull) {
		return memory.ErrFull
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the address may be signed
	}
	return &remote.Error{Class: remote.Uncertain, Code: remote.CodeUnavailable, Detail: "ARM did not answer: " + err.Error()}
}

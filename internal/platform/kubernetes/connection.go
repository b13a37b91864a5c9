package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/remote"
)

const (
	callTimeout = 15 * time.Second
	// A cluster that does not answer must not tie up the workers that others
	// need: it gets only so many calls at once, and none for a while after a failure.
	maxCalls     = 8
	callPatience = time.Second
	downTime     = 3 * time.Second
)

// A connection calls one API server. Its errors are of type *remote.Error.
type connection struct {
	cluster string
	config  func(context.Context) (*rest.Config, error)
	slots   chan struct{}

	mu        sync.Mutex
	client    *rest.RESTClient
	downUntil time.Time
	downCause error
}

func newConnection(cluster string, config func(context.Context) (*rest.Config, error)) *connection {
	return &connection{cluster: cluster, config: config, slots: make(chan struct{}, maxCalls)}
}

func (c *connection) unavailable(class remote.Class, cause error) *remote.Error {
	if e, ok := errors.AsType[*url.Error](cause); ok {
		cause = e.Err
	}
	return &remote.Error{Class: class, Code: remote.CodeUnavailable, RetryAfter: downTime,
		Detail: fmt.Sprintf("cluster %s cannot be reached: %v", c.cluster, cause)}
}

func (c *connection) markDown(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client, c.downUntil, c.downCause = nil, time.Now().Add(downTime), cause
}

func (c *connection) connect(ctx context.Context) (*rest.RESTClient, error) {
	c.mu.Lock()
	client, down, cause := c.client, time.Now().Before(c.downUntil), c.downCause
	c.mu.Unlock()
	if down {
		return nil, cause
	} else if client != nil {
		return client, nil
	}
	config, err := c.config(ctx)
	if err == nil {
		config = dynamic.ConfigFor(config)
		config.QPS, config.UserAgent, config.WarningHandlerWithContext = -1, fieldManager, rest.NoWarnings{}
		config.Wrap(memory.Transport)
		client, err = rest.UnversionedRESTClientFor(config)
	}
	if err != nil {
		c.markDown(err)
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client = client
	return client, nil
}

// metadataOnly marks the context of a list whose items are to come without their content.
type metadataOnly struct{}

// do makes one request, and returns the reply's body and the server's warnings.
func (c *connection) do(ctx context.Context, method, path string, query url.Values, body []byte) (reply []byte, warnings []string, _ error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-time.After(callPatience):
		return nil, nil, c.unavailable(remote.Transient, errors.New("it is slow to answer earlier calls"))
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := c.connect(callCtx)
	if err != nil {
		return nil, nil, c.unavailable(remote.Transient, err)
	}
	req := client.Verb(method).AbsPath(path).MaxRetries(0).SetHeader("Accept", "application/json, */*")
	if ctx.Value(metadataOnly{}) != nil {
		req.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	}
	for name := range query {
		req.Param(name, query.Get(name))
	}
	if body != nil {
		req.SetHeader("Content-Type", map[string]string{http.MethodPatch: "application/json-patch+json", http.MethodDelete: "application/json", http.MethodPost: "application/json"}[method]).Body(body)
	}
	result := req.Do(callCtx)
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](result.Error()); ok {
		return nil, nil, failure(method, status)
	}
	if reply, err = result.Raw(); err != nil {
		if ctx.Err() == nil && !errors.Is(err, memory.ErrFull) {
			c.markDown(err)
		}
		return nil, nil, c.unavailable(remote.Uncertain, err)
	}
	return reply, warnings, nil
}

// failure classes an error reply. Its message is kept where it explains a
// refused write or a missing right; a read's caller could not scrub it.
func failure(method string, err *apierrors.StatusError) *remote.Error {
	status := err.Status()
	summary := fmt.Sprintf("the API server answered %d %s", status.Code, http.StatusText(int(status.Code)))
	explained := summary
	if method != http.MethodGet {
		explained += ": " + status.Message
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	e := func(class remote.Class, code, detail string) *remote.Error {
		return &remote.Error{Class: class, Code: code, Detail: detail, RetryAfter: time.Duration(seconds) * time.Second}
	}
	switch code := status.Code; {
	case code == http.StatusUnauthorized:
		return e(remote.Transient, remote.CodeSignIn, summary+"; check Amend's credentials for the cluster")
	case code == http.StatusForbidden && (method == http.MethodGet || strings.Contains(status.Message, `" cannot `)):
		return e(remote.Denied, remote.CodeForbidden, "Amend lacks a right in the cluster: "+status.Message)
	case code == http.StatusNotFound:
		return e(remote.Denied, remote.CodeNotFound, summary+"; check the namespace, the kind and the name")
	case code == http.StatusConflict:
		return e(remote.Transient, remote.CodeBusy, summary+": someone else wrote first")
	case code == http.StatusTooManyRequests || code == http.StatusGone:
		return e(remote.Transient, remote.CodeThrottled, summary)
	case code >= 500:
		return e(remote.Uncertain, remote.CodeUnavailable, explained)
	}
	return e(remote.Rejected, remote.CodeRejected, explained) // validation, or an admission rule
}

func (c *connection) get(ctx context.Context, path string, query url.Values, into any) error {
	reply, _, err := c.do(ctx, http.MethodGet, path, query, nil)
	if err == nil && json.Unmarshal(reply, into) != nil {
		return &remote.Error{Class: remote.Transient, Code: remote.CodeUnavailable, Detail: "the API server's reply cannot be read"}
	}
	return err
}

// list returns the items of every page of a collection. On an error it returns those it has so far.
func list[T any](ctx context.Context, c *connection, path string, query url.Values) (items []T, err error) {
	err = eachPage(ctx, c, path, query, func(page []T) error {
		items = append(items, page...)
		return nil
	})
	return items, err
}

// eachPage visits the pages of a collection, and holds one at a time.
func eachPage[T any](ctx context.Context, c *connection, path string, query url.Values, visit func([]T) error) error {
	query.Set("limit", "100")
	for {
		var page struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []T `json:"items"`
		}
		release := memory.Mark(ctx)
		err := c.get(ctx, path, query, &page)
		if err == nil {
			err = visit(page.Items)
		}
		if release(); err != nil || page.Metadata.Continue == "" {
			return err
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// Package ask takes the readings of checks, and makes Amend's other requests to the
// workloads themselves. It holds no credential of any platform, so none can go along.
package ask

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/platform"
)

const (
	// maxReplyBytes is as much of a reply as is read.
	maxReplyBytes = 1 << 20
	maxRedirects  = 5
)

// A Client is safe for concurrent use.
type Client struct{ Transport http.RoundTripper }

// A Subject is the workload that a reading is about.
type Subject struct {
	check.Names
	// Meter is nil if its platform counts no requests. Since is when counting is to begin.
	Meter platform.Meter
	Since time.Time
	// OwnRequests is how many of those that it counts may be Amend's.
	OwnRequests int
}

// Read takes one reading.
func (c Client) Read(ctx context.Context, q check.Check, of Subject) check.Reading {
	ctx, cancel := context.WithTimeout(ctx, q.Timeout)
	defer cancel()
	switch {
	case q.HTTP != nil:
		return c.request(ctx, *q.HTTP, of.Names)
	case q.Prometheus != nil:
		return c.query(ctx, *q.Prometheus, of.Names)
	case of.Meter == nil:
		return unfit(errors.New("this target's platform does not count its requests"))
	}
	requests, failed, err := of.Meter.Requests(ctx, of.Since)
	if errors.Is(err, errors.ErrUnsupported) {
		return unfit(errors.New("this target takes no requests"))
	} else if err != nil {
		return check.Reading{Outcome: check.NoData, Detail: "its metrics could not be read: " + err.Error()}
	}
	return q.ErrorRate.Judge(requests, failed, float64(of.OwnRequests))
}

func unfit(why error) check.Reading {
	return check.Reading{Outcome: check.NoData, Detail: why.Error(), Final: true}
}

func (c Client) request(ctx context.Context, h check.HTTP, names check.Names) check.Reading {
	address, err := h.URL.Address(names)
	if err != nil {
		return unfit(err)
	}
	reply, err := c.Get(ctx, address)
	if err != nil {
		return check.Reading{Outcome: check.Failed, Detail: "it did not answer: " + err.Error()}
	}
	return h.Judge(reply.Status, reply.Body)
}

// A Reply has the start of its body.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Get makes one request. Its error does not give the address.
func (c Client) Get(ctx context.Context, address *url.URL) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return Reply{}, withoutAddress(err)
	}
	resp, err := c.client("").Do(req)
	if err != nil {
		return Reply{}, withoutAddress(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: body}, withoutAddress(err)
}

// withoutAddress also leaves out what net/http quotes of a reply that it cannot read.
func withoutAddress(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the time ran out")
	} else if err == nil {
		return nil
	}
	text, _, _ := strings.Cut(err.Error(), ` "`)
	return errors.New(text)
}

func (c Client) query(ctx context.Context, p check.Prometheus, names check.Names) check.Reading {
	query, err := p.Query.Query(names)
	if err != nil {
		return unfit(err)
	}
	client, err := api.NewClient(api.Config{Address: p.URL, Client: c.client(p.Token)})
	if err != nil {
		return unfit(withoutAddress(err))
	}
	result, _, _, err := prometheus.NewAPI(client).Query(ctx, query, time.Time{})
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok {
		return check.Reading{Outcome: check.NoData, Detail: fmt.Sprintf("Prometheus did not answer the query: %.200s", refusal)}
	} else if err != nil {
		return check.Reading{Outcome: check.NoData, Detail: "Prometheus did not answer: " + withoutAddress(err).Error()}
	}
	var values []float64
	switch result := result.(type) {
	case *model.Scalar:
		values = []float64{float64(result.Value)}
	case model.Vector:
		for _, sample := range result {
			if sample.Histogram == nil {
				values = append(values, float64(sample.Value))
			}
		}
	}
	return p.Judge(values)
}

// client follows a redirect only on the same host and port, or from http to https there.
func (c Client) client(token string) *http.Client {
	return &http.Client{Transport: guard{c.Transport, token}, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		from, to := via[len(via)-1].URL, next.URL
		if len(via) > maxRedirects || !strings.EqualFold(to.Host, from.Host) || to.Scheme != from.Scheme && to.Scheme != "https" {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// A guard bounds replies. It keeps no connection, since one that is kept may lead to a replica that is on its way out.
type guard struct {
	next  http.RoundTripper
	token string
}

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Close = true
	req.Header.Set("User-Agent", "amend")
	if g.token != "" {
		req.Header.Set("Authorization", "Bearer "+g.token)
	}
	resp, err := g.next.RoundTrip(req)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(resp.Body, maxReplyBytes), resp.Body}
	}
	return resp, err
}

package arm

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/amend/amend/internal/remote"
)

// An attempt follows one write down to the wire.
type attempt struct {
	notAfter time.Time
	// began is set once the body has started to leave. Until then ARM cannot have acted.
	began atomic.Bool
}

type attemptKey struct{}

func withAttempt(ctx context.Context, a *attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// sendGuard checks a write's deadline as late as a program can: after the
// token, the connection and the handshake, when the transport asks for the body.
type sendGuard struct{ next http.RoundTripper }

func (g sendGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	a, ok := req.Context().Value(attemptKey{}).(*attempt)
	if !ok {
		return g.next.RoundTrip(req)
	}
	if err := a.check(); err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Body, req.GetBody = &guardedBody{ReadCloser: req.Body, attempt: a}, nil // without GetBody, net/http cannot resend
	return g.next.RoundTrip(req)
}

func (a *attempt) check() error {
	if time.Now().After(a.notAfter) || a.began.Load() {
		return remote.Late()
	}
	return nil
}

type guardedBody struct {
	io.ReadCloser
	attempt *attempt
	checked bool
}

func (b *guardedBody) Read(p []byte) (int, error) {
	if !b.checked {
		if err := b.attempt.check(); err != nil {
			return 0, err
		}
		b.checked = true
		b.attempt.began.Store(true)
	}
	return b.ReadCloser.Read(p)
}

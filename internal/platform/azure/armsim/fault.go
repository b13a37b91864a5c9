package armsim

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"
)

// A Fault replaces the answer to one request.
type Fault struct {
	// Status 0 drops the connection without an answer.
	Status int
	// Code and Message make ARM's usual error body, unless Body is set.
	Code, Message string
	Body          []byte
	RetryAfter    int
	Header        map[string]string
	// AfterActing carries the request out first, so that only the answer is lost.
	AfterActing bool
	// Lag, on its own, has a read of a resource, or of its secrets, show it as it was that long ago.
	Lag time.Duration
}

// Intercept has decide see each request first; nil lets it through. It runs
// outside the simulator's lock, so it may block or call Edit.
func (s *Sim) Intercept(decide func(*http.Request) *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = decide
}

func (s *Sim) faultFor(r *http.Request, body []byte) *Fault {
	s.mu.Lock()
	decide := s.intercept
	s.mu.Unlock()
	if decide == nil || r.Header.Get("Authorization") == "Bearer "+outsider {
		return nil
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return decide(r)
}

func (f *Fault) serve(w http.ResponseWriter) {
	if f.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	clear(w.Header())
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	if f.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
	}
	for name, value := range f.Header {
		w.Header().Set(name, value)
	}
	body := f.Body
	if body == nil {
		body = encode(failure(f.Status, f.Code, f.Message).body)
	}
	w.WriteHeader(f.Status)
	_, _ = w.Write(body)
}

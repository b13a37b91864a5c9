package memory

import (
	"bytes"
	"context"
	"io"
	"net/http"
)

// Escaping returns what to charge for each copy of some text beyond its length, since some characters grow sixfold in a JSON reply.
func Escaping(text []byte) int {
	return 3 * (bytes.Count(text, []byte("<")) + bytes.Count(text, []byte(">")) + bytes.Count(text, []byte("&")))
}

// Reader charges for some copies of what is read, as it arrives.
func Reader(ctx context.Context, from io.ReadCloser, copies int) io.ReadCloser {
	return reader{from, ctx, copies}
}

type reader struct {
	io.ReadCloser
	ctx    context.Context
	copies int
}

func (r reader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if full := Charge(r.ctx, r.copies*(n+Escaping(p[:n]))); full != nil {
		return 0, full
	}
	return n, err
}

// replyCopies covers a platform's reply, what it is decoded to, and what is written or shown from that.
const replyCopies = 5

// Transport charges each reply to the account of its request.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err == nil {
		resp.Body = Reader(req.Context(), resp.Body, replyCopies)
	}
	return resp, err
}

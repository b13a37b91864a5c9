package httpapi

import (
	"net/http"
	"time"
)

// A stream is a reply of any length, which is given up only when its reader stalls.
type stream struct {
	http.ResponseWriter
	wroteAt time.Time
}

func (s *stream) Write(p []byte) (int, error) {
	s.wroteAt = time.Now()
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(s.wroteAt.Add(stallTimeout)) // net/http supports it
	return s.ResponseWriter.Write(p)
}

func (s *stream) flush() error { return http.NewResponseController(s.ResponseWriter).Flush() }

// streamed is a reply that a function writes.
type streamed func(*stream) error

func (f streamed) write(w http.ResponseWriter) error {
	s := &stream{ResponseWriter: w}
	err := f(s)
	if err != nil && !s.wroteAt.IsZero() {
		panic(http.ErrAbortHandler) // it is too late for a problem, and the reader must not take a part for the whole
	} else if err != nil {
		w.Header().Del("Content-Disposition") // or a browser would try to save the problem
	}
	return err
}

func (f streamed) VisitListEventsResponse(w http.ResponseWriter) error        { return f.write(w) }
func (f streamed) VisitListChangesResponse(w http.ResponseWriter) error       { return f.write(w) }
func (f streamed) VisitPlanRolloutResponse(w http.ResponseWriter) error       { return f.write(w) }
func (f streamed) VisitPlanRolloutRevertResponse(w http.ResponseWriter) error { return f.write(w) }
func (f streamed) VisitGetRolloutPlanResponse(w http.ResponseWriter) error    { return f.write(w) }
func (f streamed) VisitListHistoryResponse(w http.ResponseWriter) error       { return f.write(w) }

package httpapi

import (
	"bytes"
	"net/http"
	"sync/atomic"
)

// maxInFlight is how many scrapes a listener works on at once. It works on as many other reads beside them.
const maxInFlight = 4

// A semaphore bounds how many requests are worked on at once. Further requests wait their turn.
//
// A response is sent only after its slot is released, so a client that reads slowly holds up nobody. With promhttp's
// MaxRequestsInFlight, such clients make every scrape fail: TestSemaphoreBesideMaxRequestsInFlight compares the two.
type semaphore chan struct{}

func (s semaphore) limit(handler http.Handler) http.Handler {
	var lastSize atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case s <- struct{}{}:
		case <-r.Context().Done():
			return
		}
		response := &bufferedResponse{ResponseWriter: w}
		// A response is about as long as the one before it, so an eighth more nearly always saves growing the buffer.
		response.body.Grow(int(lastSize.Load()) * 9 / 8)
		s.serveAndRelease(handler, response, r)
		lastSize.Store(int64(response.body.Len()))
		_, _ = response.body.WriteTo(w) // It fails only if the client has gone.
	})
}

// serveAndRelease releases the slot even if the handler panics.
func (s semaphore) serveAndRelease(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	defer func() { <-s }()
	handler.ServeHTTP(w, r)
}

type bufferedResponse struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (r *bufferedResponse) Write(p []byte) (int, error) { return r.body.Write(p) }

package httpapi

import (
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// spare keeps writers that a sync.Pool would drop between two scrapes. Each is most of a megabyte, so gpusim's nodes share them.
var spare = make(chan *gzip.Writer, 2)

// compressed stands in for promhttp's gzip, whose level would take a fifth of a scrape's time.
func compressed(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Vary", "Accept-Encoding")
		if !takesGzip(r.Header.Get("Accept-Encoding")) {
			h.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		var z *gzip.Writer
		select {
		case z = <-spare:
			z.Reset(w)
		default:
			z, _ = gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is a valid one.
		}
		h.ServeHTTP(gzipAnswer{w, z}, r)
		_ = z.Close() // It fails only if the client has gone.
		select {
		case spare <- z:
		default:
		}
	})
}

func takesGzip(accepted string) bool {
	for item := range strings.SplitSeq(strings.ReplaceAll(accepted, " ", ""), ",") {
		if name, weight, weighed := strings.Cut(item, ";q="); name == "gzip" {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

type gzipAnswer struct {
	http.ResponseWriter
	z *gzip.Writer
}

func (a gzipAnswer) Write(p []byte) (int, error) { return a.z.Write(p) }

// WriteHeader says it again, since promhttp takes the encoding off an error.
func (a gzipAnswer) WriteHeader(status int) {
	a.Header().Set("Content-Encoding", "gzip")
	a.ResponseWriter.WriteHeader(status)
}

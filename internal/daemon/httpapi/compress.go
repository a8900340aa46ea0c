package httpapi

import (
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// compressed replaces promhttp's gzip, whose level cannot be set. BenchmarkScrape compares the two.
func compressed(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Vary", "Accept-Encoding")
		if !acceptsGzip(r.Header.Get("Accept-Encoding")) {
			handler.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		compressor := takeCompressor(w)
		handler.ServeHTTP(gzipResponse{ResponseWriter: w, compressor: compressor}, r)
		_ = compressor.Close() // It fails only if the client has gone.
		keepCompressor(compressor)
	})
}

func acceptsGzip(acceptEncoding string) bool {
	for item := range strings.SplitSeq(strings.ReplaceAll(acceptEncoding, " ", ""), ",") {
		name, weight, hasWeight := strings.Cut(item, ";q=")
		if name == "gzip" {
			refused := hasWeight && strings.Trim(weight, "0.") == ""
			return !refused
		}
	}
	return false
}

// spareCompressors keeps compressors that a sync.Pool would drop between two scrapes. Each takes most of a megabyte,
// so all servers in a process, such as gpusim's nodes, share them.
var spareCompressors = make(chan *gzip.Writer, 2)

func takeCompressor(out io.Writer) *gzip.Writer {
	select {
	case compressor := <-spareCompressors:
		compressor.Reset(out)
		return compressor
	default:
		compressor, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // It fails only for an invalid level.
		return compressor
	}
}

func keepCompressor(compressor *gzip.Writer) {
	select {
	case spareCompressors <- compressor:
	default:
	}
}

type gzipResponse struct {
	http.ResponseWriter
	compressor *gzip.Writer
}

func (r gzipResponse) Write(p []byte) (int, error) { return r.compressor.Write(p) }

// WriteHeader sets the encoding again, because promhttp removes that header when it reports an error.
func (r gzipResponse) WriteHeader(status int) {
	r.Header().Set("Content-Encoding", "gzip")
	r.ResponseWriter.WriteHeader(status)
}

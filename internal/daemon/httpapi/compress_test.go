package httpapi

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestCompression(t *testing.T) {
	h := compressed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { Must(io.WriteString(w, "text")) }))
	for accepted, want := range map[string]bool{"": false, "gzip": true, "br, gzip;q=0.5": true, "gzip; q=0.0": false, "zstd": false} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Accept-Encoding", accepted)
		h.ServeHTTP(w, r)
		Equal(t, accepted, w.Header().Get("Content-Encoding") == "gzip", want)
		var body io.Reader = w.Body
		if want {
			body = Must(gzip.NewReader(body))
		}
		Equal(t, "body", string(Must(io.ReadAll(body))), "text")
	}
}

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
	handler := compressed(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		Must(io.WriteString(w, "text"))
	}))
	for accepted, wantEncoding := range map[string]string{
		"":               "",
		"gzip":           "gzip",
		"br, gzip;q=0.5": "gzip",
		"gzip; q=0.0":    "",
		"zstd":           "",
	} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Accept-Encoding", accepted)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)

		Equal(t, "encoding for "+accepted, response.Header().Get("Content-Encoding"), wantEncoding)
		var body io.Reader = response.Body
		if wantEncoding == "gzip" {
			body = Must(gzip.NewReader(body))
		}
		Equal(t, "body", string(Must(io.ReadAll(body))), "text")
	}
}

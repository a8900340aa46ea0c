package httpapi

import (
	"fmt"
	"net/http"

	"github.com/gputl/gputl/internal/api"
)

// An httpError is a response that is not a success.
type httpError struct {
	status  int
	message string
}

func errorf(status int, format string, args ...any) *httpError {
	return &httpError{status: status, message: fmt.Sprintf(format, args...)}
}

// A jsonHandler is a handler whose result or error is sent as JSON.
type jsonHandler func(*http.Request) (any, *httpError)

func (h jsonHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := h(r)
	if err != nil {
		api.WriteError(w, err.status, "%s", err.message)
		return
	}
	api.WriteJSON(w, http.StatusOK, result)
}

package api

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Error is the body of every answer that is not a success.
type Error struct {
	Error string `json:"error"`
}

// WriteError answers a request with a message in the form that gputl shows.
func WriteError(w http.ResponseWriter, status int, format string, args ...any) {
	WriteJSON(w, status, Error{Error: fmt.Sprintf(format, args...)})
}

// WriteJSON answers a request with a value.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Encoding fails only if the client has gone.
}

package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"unicode/utf8"
)

const maxBodyBytes = 16 << 10

// readBody reads JSON. An empty body leaves into as it is.
func readBody(r *http.Request, into any) *refusal {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if err == nil {
		err = decode(body, into)
	}
	var tooLarge *http.MaxBytesError
	var wrongType *json.UnmarshalTypeError
	switch {
	case errors.As(err, &wrongType):
		return refuse(http.StatusBadRequest, "bad JSON: %s cannot be that %s", cmp.Or(wrongType.Field, "the body"), wrongType.Value)
	case errors.As(err, &tooLarge):
		return refuse(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxBodyBytes)
	case err != nil && !errors.Is(err, io.EOF):
		return refuse(http.StatusBadRequest, "bad JSON: %v", err)
	}
	return nil
}

var (
	soundEscapes = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..`)
	surrogate    = regexp.MustCompile(`(?i)\\ud[89a-f]`)
)

func decode(body []byte, into any) error {
	// The decoder would quietly replace what is not Unicode.
	if !utf8.Valid(body) || surrogate.Match(soundEscapes.ReplaceAll(body, nil)) {
		return errors.New("the text is not valid Unicode")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		err = errors.New("more follows the first value")
	}
	return err
}

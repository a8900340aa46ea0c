package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// An envelope is what a file holds: a document, and the version of its format.
type envelope struct {
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

// encodeEnvelope returns the JSON of an envelope, without parsing the document again as json.Marshal would.
func encodeEnvelope(version int, document []byte) []byte {
	return fmt.Appendf(nil, `{"version":%d,"data":%s}`+"\n", version, document)
}

// A validator is a document that can tell whether its content makes sense.
type validator interface{ Valid() bool }

// Load returns the document in a file, or nil if there is no such file. It takes no lock, and writes nothing.
// If *T has a method Valid() bool, a document for which that returns false counts as corrupt.
func Load[T any](path string, version int) (*T, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	var stored envelope
	if err := json.Unmarshal(text, &stored); err != nil || stored.Version < 1 {
		return nil, ErrCorrupt
	}
	if stored.Version > version {
		return nil, ErrNewer
	}
	var document *T
	if err := json.Unmarshal(stored.Data, &document); err != nil || document == nil {
		return nil, ErrCorrupt
	}
	if v, ok := any(document).(validator); ok && !v.Valid() {
		return nil, ErrCorrupt
	}
	return document, nil
}

// Share writes a document that every user may read. It takes no lock, so the document must have only one writer.
// Its folder must exist.
func Share(path string, version int, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return replace(path, encodeEnvelope(version, data), 0o644)
}

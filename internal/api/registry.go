package api

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// An ID is a GPU's index, UUID, PCI address or registered name. In JSON it is a string or a whole number.
type ID string

// UnmarshalJSON reads a string or a whole number.
func (id *ID) UnmarshalJSON(data []byte) error {
	if index, err := strconv.Atoi(string(data)); err == nil {
		*id = ID(strconv.Itoa(index))
		return nil
	}
	if json.Unmarshal(data, (*string)(id)) != nil {
		return errors.New("gpu_id must be an index, a UUID or a PCI address")
	}
	return nil
}

// RegisterRequest is the body of POST /api/v1/register. A field that is absent keeps its stored value.
type RegisterRequest struct {
	GPUID ID                     `json:"gpu_id"`
	Name  gpu.Optional[string]   `json:"name,omitzero"`
	Pool  gpu.Optional[string]   `json:"pool,omitzero"`
	Tags  gpu.Optional[[]string] `json:"tags,omitzero"`
}

// Registered is the answer to POST /api/v1/register and DELETE /api/v1/unregister/{id}.
type Registered struct {
	GPU
	Warnings []string `json:"warnings,omitempty"`
}

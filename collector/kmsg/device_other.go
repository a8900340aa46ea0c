//go:build !unix

package kmsg

import (
	"errors"
	"os"
)

func deviceOf(*os.File) device {
	return func([]byte, bool) (int, error) { return 0, errors.ErrUnsupported }
}

package child

import (
	"encoding/binary"
	"fmt"
	"io"
)

// A frame is one encoded message, with its length in front.
const headerBytes = 4

func frameOf(message any) ([]byte, error) {
	frame, err := appendEncoded(make([]byte, headerBytes, 256), message)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-headerBytes))
	return frame, nil
}

// readFrame returns the next encoded message.
func readFrame(from io.Reader, maxBytes uint32) ([]byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint32(header[:])
	if length > maxBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", errBadMessage, length, maxBytes)
	}
	encoded := make([]byte, length)
	_, err := io.ReadFull(from, encoded)
	return encoded, err
}

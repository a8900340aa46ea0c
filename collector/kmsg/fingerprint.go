package kmsg

import (
	"bytes"
	"io"
)

// sampleBytes covers a few lines with their times.
const sampleBytes = 512

// A fingerprint is the first and the last bytes that were read of a file. The size alone cannot show that a file was
// truncated, since it may have grown back before the next look.
type fingerprint struct {
	head, tail []byte
	size       int64
}

// add notes the next bytes that were read.
func (f *fingerprint) add(data []byte) {
	f.size += int64(len(data))
	roomInHead := sampleBytes - len(f.head)
	f.head = append(f.head, data[:min(len(data), roomInHead)]...)
	f.tail = append(f.tail, lastSample(data)...)
	// Moving the sample to the front keeps the buffer from growing.
	f.tail = append(f.tail[:0], lastSample(f.tail)...)
}

func lastSample(data []byte) []byte { return data[max(0, len(data)-sampleBytes):] }

// matches reports whether a file still holds what was read of it.
func (f *fingerprint) matches(file io.ReaderAt) bool {
	return holds(file, f.head, 0) && holds(file, f.tail, f.size-int64(len(f.tail)))
}

func holds(file io.ReaderAt, want []byte, offset int64) bool {
	var buffer [sampleBytes]byte
	n, _ := file.ReadAt(buffer[:len(want)], offset) // What cannot be read does not match.
	return bytes.Equal(buffer[:n], want)
}

package kernlog

import "bytes"

// MaxLine is the length at which a line is cut. Loki gives thousands of entries in one line.
const MaxLine = 16 << 20

// Lines splits a stream into lines as it arrives.
type Lines struct {
	// Offset is how many bytes of the stream the lines so far have taken.
	Offset int64
	// Cut counts the lines that were longer than MaxLine.
	Cut int
	// partial is the start of a line whose end has not come, and skipped counts its bytes beyond MaxLine.
	partial []byte
	skipped int64
}

// Feed calls each for every line that data completes. The line lacks its newline, and is valid only during the call.
func (l *Lines) Feed(data []byte, each func(line []byte)) {
	for {
		i := bytes.IndexByte(data, '\n')
		if i < 0 {
			l.keep(data)
			return
		}
		if len(l.partial) > 0 {
			l.keep(data[:i])
			l.Offset++
			l.Flush(each)
		} else {
			l.Offset += int64(i) + 1
			each(data[:i])
		}
		data = data[i+1:]
	}
}

// Flush ends the stream, whose last line may lack a newline.
func (l *Lines) Flush(each func(line []byte)) {
	if len(l.partial) == 0 {
		return
	}
	if l.skipped > 0 {
		l.Cut++
	}
	l.Offset += int64(len(l.partial)) + l.skipped
	each(l.partial)
	l.partial = l.partial[:0]
	l.skipped = 0
}

func (l *Lines) keep(data []byte) {
	n := min(len(data), MaxLine-len(l.partial))
	l.partial = append(l.partial, data[:n]...)
	l.skipped += int64(len(data) - n)
}

package kernlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Entry is one line of a log, with what its wrapping said about it.
type Entry struct {
	Text []byte
	// Host and Time may be empty.
	Host string
	Time time.Time
}

// Unpack returns the lines of a log that a line of JSON holds, oldest first: an entry of the journal, or an answer
// of Loki or another log store. It returns nil for any other line.
func Unpack(line []byte) []Entry {
	line = bytes.TrimSpace(line)
	if !mayBeJSON(line) {
		return nil
	}
	var document any
	if err := json.Unmarshal(line, &document); err != nil {
		return nil
	}
	entries := collect(nil, document, Entry{}, false)
	allDated := !slices.ContainsFunc(entries, func(e Entry) bool { return e.Time.IsZero() })
	if allDated {
		slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	}
	return entries
}

// mayBeJSON is much faster than decoding. It looks at the end of a line too, since most lines of dmesg begin with "[ ".
func mayBeJSON(line []byte) bool {
	if len(line) == 0 {
		return false
	}
	last := line[len(line)-1]
	opens := line[0] == '{' || bytes.HasPrefix(line, []byte("[{")) || bytes.HasPrefix(line, []byte("[ "))
	closes := last == '}' || last == ']'
	return opens && closes
}

// The keys under which log stores keep the parts of an entry.
var (
	hostKeys    = []string{"_HOSTNAME", "hostname", "host", "node_name", "nodename", "node"}
	timeKeys    = []string{"timestamp", "@timestamp", "time", "talos-time"}
	messageKeys = []string{"message", "msg", "log", "line"}
)

// collect appends the entries in a JSON value. The outer entry has the host and the time that enclosing values gave.
// A string counts if it stands under a key for messages, or if it could be about a GPU.
func collect(entries []Entry, value any, outer Entry, isMessage bool) []Entry {
	switch value := value.(type) {
	case string:
		if isMessage || Mentions([]byte(value)) {
			return appendLines(entries, value, outer)
		}
	case []any:
		if stamp, text, ok := lokiValue(value); ok {
			outer.Time = stamp
			return appendLines(entries, text, outer)
		}
		for _, item := range value {
			entries = collect(entries, item, outer, false)
		}
	case map[string]any:
		return collectObject(entries, value, outer)
	}
	return entries
}

func collectObject(entries []Entry, object map[string]any, outer Entry) []Entry {
	stream, _ := object["stream"].(map[string]any)
	labels, _ := object["labels"].(map[string]any)
	outer.Host = cmp.Or(
		firstText(object, hostKeys...),
		firstText(stream, hostKeys...),
		firstText(labels, hostKeys...),
		outer.Host,
	)
	if stamp, err := time.Parse(time.RFC3339Nano, firstText(object, timeKeys...)); err == nil {
		outer.Time = stamp
	}
	if message, ok := object["MESSAGE"].(string); ok {
		return appendJournalEntry(entries, object, message, outer)
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if key != "stream" && key != "labels" {
			entries = collect(entries, object[key], outer, slices.Contains(messageKeys, key))
		}
	}
	return entries
}

// appendJournalEntry writes a program's message as syslog would, so that it is not taken for the kernel's.
func appendJournalEntry(entries []Entry, object map[string]any, message string, outer Entry) []Entry {
	if micros, err := strconv.ParseInt(firstText(object, "__REALTIME_TIMESTAMP"), 10, 64); err == nil {
		outer.Time = time.UnixMicro(micros)
	}
	program := firstText(object, "SYSLOG_IDENTIFIER", "_COMM")
	transport := firstText(object, "_TRANSPORT")
	claimsKernel := program == "kernel" || program == ""
	if claimsKernel && (transport == "kernel" || transport == "") {
		return appendLines(entries, message, outer)
	}
	if claimsKernel || strings.ContainsAny(program, " :[\t\n") {
		program = "program"
	}
	outer.Text = fmt.Appendf(nil, "[0.0] %s: %s", program, strings.ReplaceAll(message, "\n", " "))
	return append(entries, outer)
}

// lokiValue reads an entry as Loki gives it: a list of the time in nanoseconds and the line.
func lokiValue(value []any) (stamp time.Time, text string, ok bool) {
	if len(value) < 2 {
		return stamp, "", false
	}
	digits, _ := value[0].(string)
	text, ok = value[1].(string)
	nanos, err := strconv.ParseInt(digits, 10, 64)
	return time.Unix(0, nanos), text, ok && err == nil
}

func appendLines(entries []Entry, text string, outer Entry) []Entry {
	// A log store may hold the journal's JSON as its line.
	var inner any
	if strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &inner) == nil {
		return collect(entries, inner, outer, false)
	}
	for line := range strings.Lines(text) {
		outer.Text = []byte(strings.TrimRight(line, "\r\n"))
		entries = append(entries, outer)
	}
	return entries
}

// firstText returns the value of the first of the keys that holds a string that is not empty.
func firstText(object map[string]any, keys ...string) string {
	for _, key := range keys {
		if text, _ := object[key].(string); text != "" {
			return text
		}
	}
	return ""
}

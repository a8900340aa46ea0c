package e2e

import (
	"bytes"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A scrapeValues has the value of each series at one time. A series is written as "name|label=value|...".
type scrapeValues map[string]float64

// A remoteWriter writes days of scrapes into Prometheus. It ends a series with a stale marker, as a real scrape does.
type remoteWriter struct {
	t        *testing.T
	url      string
	previous scrapeValues
	// request is the WriteRequest that has not been sent yet.
	request []byte
}

var staleMarker = math.Float64frombits(0x7ff0000000000002)

// write adds a scrape. It is not certain to be in Prometheus before flush is called.
func (w *remoteWriter) write(at time.Time, values scrapeValues) {
	samples := maps.Clone(values)
	for series := range w.previous {
		if _, continues := values[series]; !continues {
			samples[series] = staleMarker
		}
	}
	w.previous = values
	for series, value := range samples {
		w.request = appendMessage(w.request, requestTimeSeries, encodeTimeSeries(series, value, at))
	}
	const batchBytes = 1 << 20
	if len(w.request) > batchBytes {
		w.flush()
	}
}

func (w *remoteWriter) flush() {
	body := bytes.NewReader(snappy.Encode(nil, w.request))
	request := Must(http.NewRequest(http.MethodPost, w.url+"/api/v1/write", body))
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	if status, answer := Do(w.t, http.DefaultClient, request); status != http.StatusNoContent {
		w.t.Fatalf("remote write: %d %s", status, answer)
	}
	w.request = nil
}

// These are the field numbers of the remote write protocol, each named for its message and its field.
const (
	requestTimeSeries = 1
	timeSeriesLabel   = 1
	timeSeriesSample  = 2
	labelName         = 1
	labelValue        = 2
	sampleValue       = 1
	sampleTimestamp   = 2
)

func encodeTimeSeries(series string, value float64, at time.Time) []byte {
	var encoded []byte
	for _, pair := range slices.Sorted(strings.SplitSeq("__name__="+series, "|")) {
		name, text, _ := strings.Cut(pair, "=")
		label := appendMessage(nil, labelName, []byte(name))
		label = appendMessage(label, labelValue, []byte(text))
		encoded = appendMessage(encoded, timeSeriesLabel, label)
	}
	sample := protowire.AppendTag(nil, sampleValue, protowire.Fixed64Type)
	sample = protowire.AppendFixed64(sample, math.Float64bits(value))
	sample = protowire.AppendTag(sample, sampleTimestamp, protowire.VarintType)
	sample = protowire.AppendVarint(sample, uint64(at.UnixMilli()))
	return appendMessage(encoded, timeSeriesSample, sample)
}

// appendMessage appends a field that is a message or a string.
func appendMessage(to []byte, number protowire.Number, content []byte) []byte {
	to = protowire.AppendTag(to, number, protowire.BytesType)
	return protowire.AppendBytes(to, content)
}

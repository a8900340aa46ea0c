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

// A past writes days of scrapes into Prometheus, with the marks by which it ends a series.
type past struct {
	t   *testing.T
	url string
	// These are by the series, written as "name|label=value|...".
	before, now map[string]float64
	request     []byte
}

var stale = math.Float64frombits(0x7ff0000000000002)

func field(to []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), content)
}

// scraped stores now as one scrape of all targets.
func (p *past) scraped(at time.Time) {
	all := maps.Clone(p.now)
	for series := range p.before {
		if _, still := all[series]; !still {
			all[series] = stale
		}
	}
	for series, value := range all {
		var encoded []byte
		for _, pair := range slices.Sorted(strings.SplitSeq("__name__="+series, "|")) {
			name, text, _ := strings.Cut(pair, "=")
			encoded = field(encoded, 1, field(field(nil, 1, []byte(name)), 2, []byte(text)))
		}
		sample := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(value))
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at.UnixMilli()))
		p.request = field(p.request, 1, field(encoded, 2, sample))
	}
	if p.before, p.now = p.now, map[string]float64{}; len(p.request) > 1<<20 {
		p.flush()
	}
}

func (p *past) flush() {
	request := Must(http.NewRequest(http.MethodPost, p.url+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, p.request))))
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	if status, body := Do(p.t, http.DefaultClient, request); status != http.StatusNoContent {
		p.t.Fatalf("remote write: %d %s", status, body)
	}
	p.request = nil
}

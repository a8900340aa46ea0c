package policy

import (
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
)

func TestEverySeriesCanBeMadeUp(t *testing.T) {
	for _, group := range readings.Groups {
		for _, f := range group.Families {
			for _, s := range f.Series {
				var r gpu.Readings
				err := makeUp(&r, f.Key(), s.LabelValues, gpu.Some(1.0))
				if derived := strings.Contains(f.Key(), "bandwidth"); derived != (err != nil) || !derived && s.Get(&r) != gpu.Some(1.0) {
					t.Errorf("%s%v = %v, with error %v", f.Key(), s.LabelValues, s.Get(&r), err)
				}
				if makeUp(&r, f.Key(), nil, gpu.Value{}) == nil && f.Value(&r) != nil {
					t.Errorf("%s is still %v", f.Key(), f.Value(&r))
				}
			}
		}
	}
}

package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestEverySeriesCanBeMadeUp(t *testing.T) {
	for _, group := range readings.Groups {
		for _, family := range group.Families {
			for _, series := range family.Series {
				name := fmt.Sprint(family.Key(), series.LabelValues)
				var r gpu.Readings
				err := setSeries(&r, family.Key(), series.LabelValues, gpu.Some(1.0))
				if strings.Contains(family.Key(), "bandwidth") {
					ErrorContains(t, "the error for "+name, err, "it follows from other readings")
					continue
				}
				Equal(t, "the error for "+name, err, nil)
				Equal(t, name, series.Get(&r), gpu.Some(1.0))

				Check(setSeries(&r, family.Key(), nil, gpu.Value{}))
				DeepEqual(t, name+" when it is made absent", family.Value(&r), nil)
			}
		}
	}
}

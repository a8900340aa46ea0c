package policy

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/suggest"
)

// maxListed bounds the lists that a made-up count stands for.
const maxListed = 1024

// setSeries makes up a reading. It sets each series of a key whose labels start with those given.
// Labels may be left out only to make series absent.
func setSeries(r *gpu.Readings, key string, labels []string, v gpu.Value) error {
	family := familyOf(key)
	if family == nil {
		return errors.New("it cannot be set")
	}
	tooManyLabels := len(labels) > len(family.Labels)
	tooFewLabels := v.Present() && len(labels) < len(family.Labels)
	if tooManyLabels || tooFewLabels {
		return wrongShape(family)
	}

	wanted := strings.Join(labels, ".")
	var others []string
	found := false
	for _, series := range family.Series {
		name := strings.Join(series.LabelValues[:len(labels)], ".")
		if name != wanted {
			others = append(others, name)
			continue
		}
		found = true
		isSet := setList(r, key, series.LabelValues, v) || setField(r, series, v)
		if !isSet {
			return errors.New("it follows from other readings, so set those")
		}
	}
	if !found {
		return fmt.Errorf("it has no %q%s", wanted, suggest.Hint(wanted, slices.Compact(others)))
	}
	return nil
}

func wrongShape(family *readings.Family[gpu.Readings]) error {
	if len(family.Labels) == 0 {
		return errors.New("it is one number")
	}
	example := family.Series[0].LabelValues[0]
	return fmt.Errorf("it is a dict by %s, such as {%q: ...}", strings.Join(family.Labels, " and then "), example)
}

func familyOf(key string) *readings.Family[gpu.Readings] {
	for _, group := range readings.Groups {
		for i := range group.Families {
			if family := &group.Families[i]; family.Key() == key {
				return family
			}
		}
	}
	return nil
}

// setList sets the readings that the model keeps as lists, and reports whether key is one of them.
func setList(r *gpu.Readings, key string, labels []string, v gpu.Value) bool {
	count := int(min(max(v.Or(0), 0), maxListed))
	switch key {
	case "processes":
		r.Processes = gpu.Optional[[]gpu.Process]{}
		if v.Present() {
			r.Processes = gpu.Some(make([]gpu.Process, count))
		}
	case "nvlink_links":
		link := gpu.Link{State: gpu.LinkState(labels[0])}
		inSameState := func(other gpu.Link) bool { return other.State == link.State }
		others := slices.DeleteFunc(slices.Clone(r.NVLink.Links), inSameState)
		r.NVLink.Links = slices.Concat(others, slices.Repeat([]gpu.Link{link}, count))
	case "fan_speed_ratio":
		fan, _ := strconv.Atoi(labels[0]) // The label comes from the table of readings.
		ratios := make([]gpu.Value, max(fan+1, len(r.FanSpeedRatios)))
		copy(ratios, r.FanSpeedRatios)
		ratios[fan] = v
		r.FanSpeedRatios = ratios
	default:
		return false
	}
	return true
}

// setField sets the field behind a series, and reports whether there is one. The table of readings only has a getter
// for each series, so the field is found by trying each. A column of setters could disagree with the getters.
func setField(r *gpu.Readings, series readings.Series[gpu.Readings], v gpu.Value) bool {
	search := fieldSearch{series: series, label: strings.Join(series.LabelValues, ""), value: v}
	return search.set(reflect.ValueOf(&search.probe).Elem(), reflect.ValueOf(r).Elem())
}

type fieldSearch struct {
	series readings.Series[gpu.Readings]
	label  string
	value  gpu.Value
	// probe is empty but for the field that is being tried.
	probe gpu.Readings
}

// set looks for the series in a part of the probe. If it is there, it sets the same field in the part target.
func (s *fieldSearch) set(probed, target reflect.Value) bool {
	if assign(probed, s.label, gpu.Some(1.0)) {
		isBehindSeries := s.series.Get(&s.probe).Present()
		probed.SetZero()
		return isBehindSeries && assign(target, s.label, s.value)
	}
	if probed.Kind() != reflect.Struct {
		return false
	}
	for i := range probed.NumField() {
		if probed.Field(i).CanSet() && s.set(probed.Field(i), target.Field(i)) {
			return true
		}
	}
	return false
}

// assign sets a field of one of the types that hold a reading, and reports whether the field has such a type.
// A string holds the label of the one series that is not 0.
func assign(field reflect.Value, label string, v gpu.Value) bool {
	switch pointer := field.Addr().Interface().(type) {
	case *gpu.Value:
		*pointer = v
		return true
	case *gpu.Flag:
		*pointer = gpu.Flag{}
		if v.Present() {
			*pointer = gpu.Some(v.Or(0) != 0)
		}
		return true
	}
	if field.Kind() != reflect.String {
		return false
	}
	if v.Or(0) != 0 {
		field.SetString(label)
	} else if field.String() == label {
		field.SetString("")
	}
	return true
}

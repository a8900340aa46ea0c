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

// makeUp makes up a reading: all series of a key whose labels start with those
// given. Only to make them absent may that be more than one.
func makeUp(r *gpu.Readings, key string, labels []string, v gpu.Value) error {
	f := familyOf(key)
	if f == nil {
		return errors.New("it cannot be set")
	}
	if len(labels) > len(f.Labels) || v.Present() && len(labels) < len(f.Labels) {
		if len(f.Labels) == 0 {
			return errors.New("it is one number")
		}
		return fmt.Errorf("it is a dict by %s, such as {%q: ...}", strings.Join(f.Labels, " and then "), f.Series[0].LabelValues[0])
	}
	var choices []string
	found := false
	for _, s := range f.Series {
		if choice := strings.Join(s.LabelValues[:len(labels)], "."); choice != strings.Join(labels, ".") {
			choices = append(choices, choice)
		} else if found = true; !setList(r, key, s.LabelValues, v) && !setField(r, s, v) {
			return errors.New("it follows from other readings, so set those")
		}
	}
	if !found {
		return fmt.Errorf("it has no %q%s", strings.Join(labels, "."), suggest.Hint(strings.Join(labels, "."), slices.Compact(choices)))
	}
	return nil
}

func familyOf(key string) *readings.Family[gpu.Readings] {
	for _, group := range readings.Groups {
		for i := range group.Families {
			if f := &group.Families[i]; f.Key() == key {
				return f
			}
		}
	}
	return nil
}

// setList sets the readings that the model keeps as lists, and reports whether key is one.
func setList(r *gpu.Readings, key string, labels []string, v gpu.Value) bool {
	count := int(min(max(v.Or(0), 0), maxListed))
	switch key {
	case "processes":
		if r.Processes = (gpu.Optional[[]gpu.Process]{}); v.Present() {
			r.Processes = gpu.Some(make([]gpu.Process, count))
		}
	case "nvlink_links":
		state := gpu.LinkState(labels[0])
		others := slices.DeleteFunc(slices.Clone(r.NVLink.Links), func(l gpu.Link) bool { return l.State == state })
		r.NVLink.Links = slices.Concat(others, slices.Repeat([]gpu.Link{{State: state}}, count))
	case "fan_speed_ratio":
		fan, _ := strconv.Atoi(labels[0])
		r.FanSpeedRatios = slices.Concat(r.FanSpeedRatios, make([]gpu.Value, max(0, fan+1-len(r.FanSpeedRatios))))
		r.FanSpeedRatios[fan] = v
	default:
		return false
	}
	return true
}

// setField finds the field behind a series by trying each, so that the table needs no second column that could disagree with its first.
func setField(r *gpu.Readings, s readings.Series[gpu.Readings], v gpu.Value) bool {
	label := strings.Join(s.LabelValues, "")
	var probe gpu.Readings
	var search func(tried, into reflect.Value) bool
	search = func(tried, into reflect.Value) bool {
		if assign(tried, label, gpu.Some(1.0)) {
			defer tried.SetZero()
			return s.Get(&probe).Present() && assign(into, label, v)
		}
		for i := 0; tried.Kind() == reflect.Struct && i < tried.NumField(); i++ {
			if tried.Field(i).CanSet() && search(tried.Field(i), into.Field(i)) {
				return true
			}
		}
		return false
	}
	return search(reflect.ValueOf(&probe).Elem(), reflect.ValueOf(r).Elem())
}

// assign sets a field of one of the kinds that hold a reading, and reports whether it is one.
func assign(field reflect.Value, label string, v gpu.Value) bool {
	switch p := field.Addr().Interface().(type) {
	case *gpu.Value:
		*p = v
	case *gpu.Flag:
		if *p = (gpu.Flag{}); v.Present() {
			*p = gpu.Some(v.Or(0) != 0)
		}
	default:
		if field.Kind() != reflect.String {
			return false
		}
		if v.Or(0) != 0 {
			field.SetString(label)
		} else if field.String() == label {
			field.SetString("")
		}
	}
	return true
}

package registry

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Names, pools and tags become labels, so they are bounded. Lengths are in Unicode code points.
const (
	maxNameLength = 256
	maxPoolLength = 64
	maxTagLength  = 64
	maxTags       = 32
)

func (c Change) validate() error {
	tags := c.Tags.Or(nil)
	if len(tags) > maxTags {
		return fmt.Errorf("there are %d tags, and the most is %d", len(tags), maxTags)
	}
	for _, tag := range tags {
		if err := validateText("a tag", tag, maxTagLength); err != nil {
			return err
		}
		if strings.TrimSpace(tag) == "" || strings.Contains(tag, ",") {
			return fmt.Errorf("a tag cannot be blank or hold a comma, as %q does", tag)
		}
	}
	if err := validateText("the pool", c.Pool.Or(""), maxPoolLength); err != nil {
		return err
	}
	return validateText("the name", c.Name.Or(""), maxNameLength)
}

func validateText(what, text string, limit int) error {
	if n := utf8.RuneCountInString(text); n > limit {
		return fmt.Errorf("%s has %d characters, and the most is %d", what, n, limit)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not UTF-8", what)
	}
	return nil
}

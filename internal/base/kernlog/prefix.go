package kernlog

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Stamp is what stands in front of a line's message.
type Stamp struct {
	// Date is zero, and Uptime negative, where the line has none.
	Date   time.Time
	Uptime time.Duration
	// Sequence is the number of a record of /dev/kmsg, or -1.
	Sequence int64
	// Kernel is true if the line has a facility, and so is known to be the kernel's.
	Kernel bool
}

var noStamp = Stamp{Uptime: -1, Sequence: -1}

// present reports whether the line had a time or a facility, which prose does not.
func (s Stamp) present() bool { return s.Uptime >= 0 || !s.Date.IsZero() || s.Kernel }

// within reports whether two lines are at most d apart. Lines that do not say when they were written are.
func (s Stamp) within(d time.Duration, other Stamp) bool {
	if s.Uptime >= 0 && other.Uptime >= 0 && (s.Uptime-other.Uptime).Abs() >= d {
		return false
	}
	return s.Date.IsZero() || other.Date.IsZero() || s.Date.Sub(other.Date).Abs() < d
}

const (
	// localDate is syslogDate in any language, as journalctl prints it.
	localDate         = `[^\s\[:]{2,8} +\d\d? +\d\d:\d\d:\d\d(?:\.\d+)?`
	fabricManagerDate = `[A-Z][a-z]{2} +\d\d? \d{4} \d\d:\d\d:\d\d`
	syslogDate        = `[A-Z][a-z]{2} +\d\d? +\d\d:\d\d:\d\d(?:\.\d+)?`
	isoDate           = `\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?`
	dmesgDate         = `[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d \d{4}`
)

var (
	// The three forms that have a facility: dmesg -x, dmesg -r, and (by hand, in cutRecord) /dev/kmsg.
	decoded = regexp.MustCompile(`^([a-z0-9]+) *:(?:emerg|alert|crit|err|warn|notice|info|debug) *: `)
	raw     = regexp.MustCompile(`^<(\d{1,3})>`)
	// talos is the facility as talosctl prints it, perhaps behind the node's address.
	talos = regexp.MustCompile(`^ *(?:\S+: +)?([a-z0-9]+): +(?:emerg|alert|crit|err|warning|notice|info|debug): +(\[[^\]]*\]): *`)
	// syslog is a date, a host, and the program that wrote the line.
	syslog = regexp.MustCompile(`^(?:(?:[A-Z][a-z]{2} )?(` + localDate + `|` + isoDate + `)(?: [A-Z]{3,5})?|\[ *\d+\.\d+\]) +(?:([^\s:\[]+) +)?([^\s:\[]+)(?:\[\d+\])?: `)
	// anchor is what shows that the kernel's own text begins.
	anchor = regexp.MustCompile(`\bkernel: |\[ *\d+\.\d+\]|\[` + dmesgDate + `\]|\[` + isoDate + `\]`)
	// between is all that may stand between an anchor and the message.
	between = regexp.MustCompile(`^(?:\s|kernel:|\[[^\]]*\]|` + isoDate + `)*$`)
	uptime  = regexp.MustCompile(`\[ *(\d+\.\d+)\]`)
	date    = regexp.MustCompile(dmesgDate + `|` + isoDate + `|` + syslogDate)
)

// parsePrefix reads the text before a message. It refuses a prefix that shows
// that the message is not the kernel's own: another facility, another program,
// or other text of the kernel's, which may be quoting a file's name.
func parsePrefix(prefix string, now time.Time) (s Stamp, ok bool) {
	s = noStamp
	if priority, rest, isRecord := cutRecord(prefix, &s); isRecord {
		s.Kernel = true
		return s, priority < 8 && rest == ""
	}

	rest := prefix
	if m := decoded.FindStringSubmatch(prefix); m != nil {
		s.Kernel, rest, ok = true, prefix[len(m[0]):], m[1] == "kern"
	} else if m := talos.FindStringSubmatch(prefix); m != nil {
		s.Kernel, rest, ok = true, m[2]+prefix[len(m[0]):], m[1] == "kern"
	} else if m := raw.FindStringSubmatch(prefix); m != nil {
		priority, _ := strconv.Atoi(m[1])
		rest, ok = prefix[len(m[0]):], priority < 8
		// Any user can send a syslog daemon this priority, but then a host and a program follow.
		s.Kernel = !syslog.MatchString(rest)
	} else {
		ok = true
	}
	if m := syslog.FindStringSubmatch(rest); m != nil {
		ok = ok && m[3] == "kernel" && between.MatchString(rest[len(m[0]):])
	} else if at := anchor.FindStringIndex(rest); at != nil && !s.Kernel {
		ok = ok && between.MatchString(rest[at[1]:])
	} else if s.Kernel {
		ok = ok && between.MatchString(rest)
	}
	if !ok {
		return s, false
	}
	if m := uptime.FindStringSubmatch(rest); m != nil {
		if d, err := time.ParseDuration(m[1] + "s"); err == nil {
			s.Uptime = d
		}
	}
	s.Date = parseDate(date.FindString(rest), now)
	return s, true
}

// hasFacility reports whether a line is a record of the kernel's buffer, whoever wrote it.
func hasFacility(line string) bool {
	_, _, isRecord := cutRecord(line, new(Stamp))
	return isRecord || decoded.MatchString(line) || talos.MatchString(line)
}

// HostOf returns the machine that a line of syslog or the journal names, or "".
func HostOf(line []byte) string {
	if m := syslog.FindSubmatch(line[:min(len(line), maxPrefix)]); m != nil {
		return string(m[2])
	}
	return ""
}

var stampStart = regexp.MustCompile(
	`^\s*(?:\[ *\+?\d+\.\d|\[[A-Z][a-z]{2} ?[A-Z\d]|\[?` + isoDate + `|\d\d:\d\d:\d\d|<\d+>|\d+,\d+,\d+[,;]|kern(?:el)? *:|` + localDate + `)`)

// BeginsWithClock is a fast [StartsWithStamp] for the commonest forms only.
func BeginsWithClock(line []byte) bool {
	if len(line) < len(time.Stamp) {
		return false
	}
	isSyslog := line[3] == ' ' && line[9] == ':' && line[12] == ':'
	isISO := line[4] == '-' && line[10] == 'T'
	isUptime := line[0] == '[' && (line[1] == ' ' || isDigit(line[1]))
	return isSyslog || isISO || isUptime
}

// StartsWithStamp reports whether a line begins as those of a log do.
func StartsWithStamp(line string) bool { return stampStart.MatchString(line) }

// cutRecord reads the "priority,sequence,microseconds,flags;" of /dev/kmsg.
func cutRecord(prefix string, into *Stamp) (priority int64, rest string, ok bool) {
	header, rest, found := strings.Cut(prefix, ";")
	fields := strings.SplitN(header, ",", 4)
	if !found || len(fields) < 3 {
		return 0, "", false
	}
	var n [3]int64
	for i := range n {
		var err error
		if n[i], err = strconv.ParseInt(fields[i], 10, 54); err != nil || n[i] < 0 {
			return 0, "", false
		}
	}
	into.Sequence, into.Uptime = n[1], time.Duration(n[2])*time.Microsecond
	return n[0], rest, true
}

// parseDate takes a date with no zone as local, and one with no year as the latest that is not in the future.
func parseDate(text string, now time.Time) time.Time {
	if text == "" {
		return time.Time{}
	}
	layouts := []string{time.ANSIC, time.Stamp, "Jan _2 2006 15:04:05"}
	if text[0] <= '9' {
		text = strings.Replace(text, " ", "T", 1)
		layouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"}
	}
	for _, layout := range layouts {
		t, err := time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if t.Year() == 0 {
			if t = t.AddDate(now.Year(), 0, 0); t.After(now.Add(24 * time.Hour)) {
				t = t.AddDate(-1, 0, 0)
			}
		}
		if t = t.In(now.Location()); t.Year() >= 1970 && t.Year() < 3000 {
			return t
		}
	}
	return time.Time{}
}

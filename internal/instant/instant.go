// Package instant reads the many spellings of a time in logs and exports.
// No result depends on the host's zone, and no number passes through a float.
package instant

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The reasons why a time cannot be read.
var (
	ErrNeedsZone = errors.New("does not say which time zone it is in")
	ErrAmbiguous = errors.New("could have the day or the month first")
	ErrRounded   = errors.New("has lost its last digits, as a spreadsheet rounds them")
	ErrNotATime  = errors.New("is not a date and time that trailctl knows")
)

// A civil time is what a clock and a calendar show.
type civil struct{ year, month, day, hour, minute, second, milli int }

func (c civil) in(zone *time.Location) time.Time {
	return time.Date(c.year, time.Month(c.month), c.day, c.hour, c.minute, c.second, c.milli*1e6, zone)
}

func (c civil) valid() bool {
	return c.month >= 1 && c.month <= 12 && c.day >= 1 && c.hour < 24 && c.minute < 60 && c.second <= 60 &&
		(c.day <= 28 || civil{year: c.year, month: c.month, day: c.day}.in(time.UTC).Day() == c.day)
}

// Parse returns the milliseconds since the Unix epoch, with finer digits cut.
// The zone may be nil. It is used only for a text whose own zone is missing or ambiguous.
func Parse(text []byte, zone *time.Location) (int64, error) {
	written, err := split(text)
	if err != nil || written.epoch {
		return written.millis, err
	}
	millis, err := resolve(written.civil, written.zone, zone)
	const year0, year10000 = -62167219200000, 253402300800000
	if millis < year0 || millis >= year10000 {
		return 0, ErrNotATime // a record could not spell it
	}
	return millis, err
}

// Clock returns the date and clock that a text shows, as if they were in UTC.
func Clock(text []byte) (int64, error) {
	written, err := split(text)
	if err != nil || written.epoch {
		return written.millis, err
	}
	return written.in(time.UTC).UnixMilli(), nil
}

// A spelling is a time as it is written: since the epoch, or on a clock with perhaps a zone.
type spelling struct {
	epoch  bool
	millis int64
	civil
	zone []byte
}

func split(text []byte) (s spelling, err error) {
	if text = bytes.TrimSpace(text); len(text) > 100 {
		return s, ErrNotATime
	}
	var ok bool
	if s.civil, s.zone, ok = parseISO(text); !ok {
		if s.millis, s.epoch = parseEpoch(text); s.epoch {
			// A spreadsheet writes 1.78772E+12.
			if exponent := bytes.Index(text, []byte("E+")); exponent >= 0 && exponent <= len("1.78772") {
				return spelling{}, ErrRounded
			}
			return s, nil
		}
		if s.civil, s.zone, err = parseSpelled(string(text)); err != nil {
			return s, err
		}
	}
	if !s.valid() {
		return s, ErrNotATime
	}
	s.zone = bytes.TrimSpace(s.zone)
	return s, nil
}

// parseISO reads 2026-08-26T04:12:07.881 and returns what follows.
func parseISO(b []byte) (c civil, suffix []byte, ok bool) {
	if len(b) < 19 || b[4] != '-' || b[7] != '-' || b[10] != 'T' && b[10] != ' ' || b[13] != ':' || b[16] != ':' {
		return c, nil, false
	}
	c = civil{year: number(b[:4]), month: number(b[5:7]), day: number(b[8:10]), hour: number(b[11:13]), minute: number(b[14:16]), second: number(b[17:19])}
	suffix = b[19:]
	if len(suffix) > 1 && (suffix[0] == '.' || suffix[0] == ',') {
		end := 1 + leadingDigits(suffix[1:])
		c.milli, suffix = millisOf(suffix[1:end]), suffix[end:]
	}
	twelveHour := len(suffix) >= 3 && suffix[2]|0x20 == 'm' && (suffix[1]|0x20 == 'a' || suffix[1]|0x20 == 'p')
	return c, suffix, c.year|c.month|c.day|c.hour|c.minute|c.second >= 0 && !twelveHour
}

// number reads a few digits. It is negative if anything else is among them.
func number(b []byte) (n int) {
	for _, c := range b {
		if c-'0' > 9 {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}

func leadingDigits(b []byte) (n int) {
	for n < len(b) && b[n]-'0' <= 9 {
		n++
	}
	return n
}

func millisOf(fraction []byte) int {
	digits := [3]byte{'0', '0', '0'}
	copy(digits[:], fraction)
	return number(digits[:])
}

// parseEpoch reads seconds, milliseconds, microseconds or nanoseconds. The
// number of digits tells which, for any time from 1973 to 2286.
func parseEpoch(b []byte) (millis int64, ok bool) {
	whole := leadingDigits(b)
	if whole == 0 || b[0] == '0' {
		return 0, false
	}
	digits, rest := append(make([]byte, 0, 32), b[:whole]...), b[whole:]
	if len(rest) > 0 && (rest[0] == '.' || rest[0] == ',') {
		end := 1 + leadingDigits(rest[1:])
		digits, rest = append(digits, rest[1:end]...), rest[end:]
	}
	if len(rest) > 0 {
		exponent, err := strconv.ParseInt(string(rest[1:]), 10, 8)
		if err != nil || rest[0]|0x20 != 'e' {
			return 0, false
		}
		whole += int(exponent)
	}
	if whole < 9 || whole > 19 || whole%3 == 2 {
		return 0, false
	}
	for i := range 12 + whole%3 { // milliseconds have 12 or 13 digits
		millis *= 10
		if i < len(digits) {
			millis += int64(digits[i] - '0')
		}
	}
	return millis, true
}

// Both patterns have the same groups: date, hour, minute, second, fraction, A or P, zone, and a trailing year.
var (
	clockPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(.*?\d)(?:[T_:]|,? +(?:at +)?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?(?:[ \x{202f}]*([AP])M\b)?(.*?)( \d{4})?$`)
	})
	compactPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\d{8})T?(\d\d)(\d\d)(\d\d)(?:[.,](\d+))?()(\D.*)?()$`)
	})
)

// parseSpelled reads a date in any common order, then perhaps a clock and a zone.
func parseSpelled(text string) (c civil, suffix []byte, err error) {
	m := clockPattern().FindStringSubmatch(text)
	if m == nil {
		m = compactPattern().FindStringSubmatch(text)
	}
	if m == nil {
		m = []string{1: text, 8: ""}
	}
	date, err := parseDate(m[1] + m[8]) // date(1) puts the year last
	c = civil{date.Year(), int(date.Month()), date.Day(), number([]byte(m[2])), number([]byte(m[3])), number([]byte(m[4])), millisOf([]byte(m[5]))}
	if half := strings.ToUpper(m[6]); half != "" && c.hour <= 12 {
		c.hour %= 12
		if half == "P" {
			c.hour += 12
		}
	}
	return c, []byte(m[7]), err
}

func parseDate(text string) (time.Time, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,-/.", r) })
	if len(words) == 4 && leadingDigits([]byte(words[0])) == 0 {
		words = words[1:] // the weekday
	}
	layouts := []string{"2006 1 2", "20060102", "2 Jan 2006", "Jan 2 2006", "2 January 2006", "January 2 2006", "2 Jan 06", "2 1 2006"}
	if !strings.Contains(text, ".") { // nobody writes month.day.year
		layouts = append(layouts, "1 2 2006")
	}
	if strings.Contains(text, "/") {
		layouts = append(layouts, "1 2 06", "2 1 06")
	}
	var found time.Time
	for _, layout := range layouts {
		date, err := time.Parse(layout, strings.Join(words, " "))
		if err != nil {
			continue
		}
		if !found.IsZero() && !found.Equal(date) {
			return found, ErrAmbiguous
		}
		found = date
	}
	if found.IsZero() {
		return found, ErrNotATime
	}
	return found, nil
}

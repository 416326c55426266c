package instant

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a zone must mean the same on a host that has no zone files
)

// LoadZone reads an IANA name, an offset such as +05:30, or an abbreviation with one meaning.
func LoadZone(name string) (*time.Location, error) {
	if minutes, ok := parseOffset([]byte(name)); ok {
		return time.FixedZone("", minutes*60), nil
	}
	if name != "" && name != "Local" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	if offsets := offsetsOf(name); len(offsets) == 1 {
		return time.FixedZone("", offsets[0]*60), nil
	}
	return nil, fmt.Errorf("unknown time zone %q; give a name such as Europe/Berlin or UTC, or an offset such as +05:30", name)
}

// resolve places c in the zone that suffix names, or else in fallback.
func resolve(c civil, suffix []byte, fallback *time.Location) (int64, error) {
	at := func(minutes int) (int64, error) { return c.in(time.UTC).UnixMilli() - int64(minutes)*60_000, nil }
	if minutes, ok := parseOffset(suffix); ok {
		return at(minutes)
	}
	name := string(suffix)
	if strings.ContainsFunc(name, func(r rune) bool { return r < 'A' && r != ' ' && r != '.' }) {
		return 0, ErrNotATime
	}
	offsets := offsetsOf(name)
	if fallback != nil {
		local := c.in(fallback)
		if name == "" {
			return local.UnixMilli(), nil
		}
		// A named fallback resolves an abbreviation that it uses, around that day or in another
		// season. A fallback that is a bare offset resolves one that can stand for that offset.
		for _, days := range []int{0, -1, 1, -122, 122} {
			abbreviation, seconds := local.AddDate(0, 0, days).Zone()
			if abbreviation == name || abbreviation == "" && slices.Contains(offsets, seconds/60) {
				return at(seconds / 60)
			}
		}
		if offsets == nil && strings.Contains(name, " ") { // a Windows name in some language
			return local.UnixMilli(), nil
		}
	}
	if len(offsets) != 1 {
		return 0, ErrNeedsZone
	}
	return at(offsets[0])
}

// parseOffset reads Z, +03, +0530, -08:00 or UTC+2, and ignores a name after it.
func parseOffset(b []byte) (minutes int, ok bool) {
	if len(b) == 1 {
		return 0, b[0]|0x20 == 'z'
	}
	b = bytes.TrimPrefix(bytes.TrimPrefix(b, []byte("UTC")), []byte("GMT"))
	if end := bytes.IndexAny(b, " ["); end >= 0 {
		b = b[:end]
	}
	if len(b) < 2 || b[0] != '+' && b[0] != '-' {
		return 0, false
	}
	hh, mm, colon := bytes.Cut(b[1:], []byte(":"))
	if !colon && len(hh) == 4 {
		hh, mm = hh[:2], hh[2:]
	}
	h, m := number(hh), number(mm)
	if len(hh) == 0 || len(hh) > 2 || len(mm) != 0 && len(mm) != 2 || h < 0 || h > 23 || m < 0 || m > 59 {
		return 0, false
	}
	if b[0] == '-' {
		return -(h*60 + m), true
	}
	return h*60 + m, true
}

// offsetsOf lists the offsets, in minutes, that a zone's abbreviation or Windows name stands for.
func offsetsOf(name string) []int {
	const h = 60
	switch strings.ToUpper(name) {
	case "UTC", "UT", "GMT", "WET", "COORDINATED UNIVERSAL TIME", "GMT STANDARD TIME", "GREENWICH STANDARD TIME", "GREENWICH MEAN TIME":
		return []int{0}
	case "CET", "WEST", "GMT DAYLIGHT TIME", "GMT SUMMER TIME", "W. EUROPE STANDARD TIME", "ROMANCE STANDARD TIME",
		"CENTRAL EUROPE STANDARD TIME", "CENTRAL EUROPEAN STANDARD TIME":
		return []int{1 * h}
	case "CEST", "EET", "SAST", "W. EUROPE DAYLIGHT TIME", "ROMANCE DAYLIGHT TIME", "CENTRAL EUROPE DAYLIGHT TIME",
		"CENTRAL EUROPEAN DAYLIGHT TIME", "FLE STANDARD TIME", "GTB STANDARD TIME":
		return []int{2 * h}
	case "EEST", "MSK", "FLE DAYLIGHT TIME", "GTB DAYLIGHT TIME":
		return []int{3 * h}
	case "INDIA STANDARD TIME":
		return []int{5*h + 30}
	case "HKT", "SGT", "AWST", "CHINA STANDARD TIME", "SINGAPORE STANDARD TIME":
		return []int{8 * h}
	case "JST", "KST", "TOKYO STANDARD TIME", "KOREA STANDARD TIME":
		return []int{9 * h}
	case "AEST", "AUS EASTERN STANDARD TIME":
		return []int{10 * h}
	case "AEDT", "AUS EASTERN DAYLIGHT TIME":
		return []int{11 * h}
	case "NZST":
		return []int{12 * h}
	case "NZDT":
		return []int{13 * h}
	case "EDT", "EASTERN DAYLIGHT TIME":
		return []int{-4 * h}
	case "EST", "CDT", "EASTERN STANDARD TIME", "CENTRAL DAYLIGHT TIME":
		return []int{-5 * h}
	case "MDT", "CENTRAL STANDARD TIME", "MOUNTAIN DAYLIGHT TIME":
		return []int{-6 * h}
	case "MST", "PDT", "MOUNTAIN STANDARD TIME", "PACIFIC DAYLIGHT TIME":
		return []int{-7 * h}
	case "PST", "AKDT", "PACIFIC STANDARD TIME":
		return []int{-8 * h}
	case "AKST":
		return []int{-9 * h}
	case "HST":
		return []int{-10 * h}
	case "CST":
		return []int{-6 * h, -5 * h, 8 * h}
	case "IST":
		return []int{1 * h, 2 * h, 5*h + 30}
	case "BST":
		return []int{1 * h, 6 * h}
	case "AST":
		return []int{-4 * h, 3 * h}
	}
	return nil
}

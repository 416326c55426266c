package instant_test

import (
	"errors"
	"testing"
	"time"

	"trailctl/internal/instant"
)

func zone(t testing.TB, name string) *time.Location {
	if name == "" {
		return nil
	}
	z, err := instant.LoadZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

const exact, second, minute = "2026-08-26T04:12:07.881Z", "2026-08-26T04:12:07Z", "2026-08-26T04:12:00Z"

var spellings = []struct{ text, zone, want string }{
	{"2026-08-26T04:12:07.881Z", "", exact},
	{"2026-08-26T04:12:07.881999999Z", "Asia/Tokyo", exact},
	{"2026-08-25T20:12:07.881-08:00", "", exact},
	{"2026-08-26T07:12:07.881+0300", "", exact},
	{"2026-08-26 07:12:07.881 +03", "", exact},
	{"2026-08-26 04:12:07,881 +0000 UTC", "", exact},
	{"2026-08-26t04:12:07.881z", "", exact},
	{"2026-08-25 21:12:07.881 PDT", "", exact},
	{"2026-08-25 21:12:07.881 PDT", "UTC", exact},
	{"2026-08-26 04:12:07.881 GMT", "Europe/London", exact},
	{"2026-08-25 21:12:07.881 Pacific Daylight Time", "", exact},
	{"2026-08-26 05:12:07.881 GMT Daylight Time", "", exact},
	{"2026-08-26 06:12:07.881 Mitteleuropäische Sommerzeit", "Europe/Berlin", exact},
	{"2026-08-26 09:42:07.881 IST", "Asia/Kolkata", exact},
	{"2026-08-26 09:42:07.881 IST", "+05:30", exact},
	{"2026-08-26 05:12:07.881 IST", "Europe/Dublin", exact},
	{"2026-08-26 12:12:07.881 CST", "Asia/Shanghai", exact},
	{"2026-08-26 11:12:07.881 WIB", "Asia/Jakarta", exact},
	{"2026-11-01 01:30:00 CST", "America/Chicago", "2026-11-01T07:30:00Z"},
	{"2026-08-25 22:12:07.881 CST", "America/Chicago", exact},
	{"2026-08-26 06:12:07.881", "Europe/Berlin", exact},
	{"1787717527.881", "", exact},
	{"1787717527.8819999", "", exact},
	{"1787717527881", "", exact},
	{"1787717527881999", "", exact},
	{"1787717527881999999", "", exact},
	{"1.787717527881e9", "", exact},
	{"1787717527", "", second},
	{"Wed, 26 Aug 2026 04:12:07 GMT", "", second},
	{"Wed Aug 26 04:12:07 UTC 2026", "", second},
	{"Wed Aug 26 2026 06:12:07 GMT+0200 (Central European Summer Time)", "", second},
	{"25/Aug/2026:20:12:07.881 -0800", "", exact},
	{"08-25-2026 21:12:07.881 -0700", "", exact},
	{"8/25/26 9:12:07.881 PM", "America/Los_Angeles", exact},
	{"2026-08-25 09:12:07 PM PDT", "", second},
	{"26.08.2026 06:12", "Europe/Berlin", minute},
	{"03.08.2026 06:12", "UTC", "2026-08-03T06:12:00Z"},
	{"20260826T041207Z", "", second},
	{"2026-08-26 04:12", "UTC", minute},
	{"2026-08-26T04:12Z", "", minute},
	{"2026-08-26", "UTC", "2026-08-26T00:00:00Z"},
}

func TestSpellings(t *testing.T) {
	defer func(host *time.Location) { time.Local = host }(time.Local)
	time.Local = zone(t, "Asia/Kolkata")
	for _, c := range spellings {
		millis, err := instant.Parse([]byte(c.text), zone(t, c.zone))
		if got := time.UnixMilli(millis).UTC().Format(time.RFC3339Nano); err != nil || got != c.want {
			t.Errorf("%q in %q: %s, %v; want %s", c.text, c.zone, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		text, zone string
		want       error
	}{
		{"2026-08-26 04:12:07", "", instant.ErrNeedsZone},
		{"2026-08-26 04:12:07 IST", "", instant.ErrNeedsZone},
		{"2026-08-26 04:12:07 CST", "", instant.ErrNeedsZone},
		{"2026-08-26 04:12:07 IST", "UTC", instant.ErrNeedsZone},
		{"2026-08-26 04:12:07 XYZ", "UTC", instant.ErrNeedsZone},
		{"01/02/2026 04:12:07Z", "", instant.ErrAmbiguous},
		{"2026-02-30T04:12:07Z", "", instant.ErrNotATime},
		{"2026-08-26T24:12:07Z", "", instant.ErrNotATime},
		{"9999-12-31T23:59:59-08:00", "", instant.ErrNotATime},
		{"46260.175", "UTC", instant.ErrNotATime},
		{"1.78772E+12", "UTC", instant.ErrRounded},
		{"yesterday", "UTC", instant.ErrNotATime},
		{"", "UTC", instant.ErrNotATime},
	} {
		if _, err := instant.Parse([]byte(c.text), zone(t, c.zone)); !errors.Is(err, c.want) {
			t.Errorf("%q in %q: %v, want %v", c.text, c.zone, err, c.want)
		}
	}
	for _, name := range []string{"Local", "IST", "Mars/Olympus", "../etc/passwd"} {
		if _, err := instant.LoadZone(name); err == nil {
			t.Errorf("LoadZone accepts %q", name)
		}
	}
}

func FuzzAgreesWithRFC3339(f *testing.F) {
	for _, c := range spellings {
		f.Add(c.text)
	}
	berlin := zone(f, "Europe/Berlin")
	f.Fuzz(func(t *testing.T, text string) {
		millis, err := instant.Parse([]byte(text), berlin)
		if err != nil {
			return
		}
		if want, err := time.Parse(time.RFC3339Nano, text); err == nil && want.UnixMilli() != millis {
			t.Fatalf("got %d, want %d", millis, want.UnixMilli())
		}
		if again, err := instant.Parse(time.UnixMilli(millis).UTC().AppendFormat(nil, time.RFC3339Nano), nil); err != nil || again != millis {
			t.Fatalf("%d reads back as %d, %v", millis, again, err)
		}
	})
}

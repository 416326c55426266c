package report

import (
	"strings"
	"unicode/utf8"

	"trailctl/internal/terminal"
	"trailctl/reconcile"
)

// clip makes s safe to show, and cuts it after limit characters.
func clip(s string, limit int) string {
	if len(s) > limit {
		for i := range s {
			limit--
			if limit < 0 {
				return terminal.Text(s[:i]) + "…"
			}
		}
	}
	return terminal.Text(s)
}

// contrast clips both sides of a change so that their first difference still shows.
func contrast(c reconcile.Change, limit int) reconcile.Change {
	start := 0
	if c.Registered != nil && c.Found != nil {
		start = excerptStart(*c.Registered, *c.Found, limit)
	}
	side := func(s *string) *string {
		switch {
		case s == nil:
			return nil
		case start > 0:
			return new("…" + clip((*s)[start:], limit-1))
		}
		return new(clip(*s, limit))
	}
	return reconcile.Change{Field: clip(c.Field, limit), Registered: side(c.Registered), Found: side(c.Found)}
}

func excerptStart(a, b string, limit int) int {
	same := 0
	for same < len(a) && same < len(b) && a[same] == b[same] {
		same++
	}
	if same < limit*3/4 || max(len(a), len(b)) <= limit {
		return 0
	}
	start := same - limit/4
	for range utf8.UTFMax - 1 {
		if !utf8.RuneStart(a[start]) {
			start--
		}
	}
	return start
}

func isHash(s *string) bool { return s != nil && len(*s) == 66 && strings.HasPrefix(*s, "0x") }

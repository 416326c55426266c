package report

import (
	"encoding/json/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"trailctl/reconcile"
)

// distinctChanges lists each of a finding's changes once, for people to read. Apart
// from them it returns the hashes whose change a JSON path already shows.
func distinctChanges(all []reconcile.Change) (changes, hashes []reconcile.Change) {
	hasPath := func(root string) bool {
		return slices.ContainsFunc(all, func(c reconcile.Change) bool { return strings.HasPrefix(c.Field, root) })
	}
	inRequest, inResponse := hasPath("$"), hasPath("response $")
	var named []reconcile.Change // the record's fields, each of which can stand for one path
	for _, c := range all {
		switch {
		case inRequest && (c.Field == "eventHash" || c.Field == "argsHash"), inResponse && c.Field == "resultHash":
			hashes = append(hashes, c)
		case !strings.HasPrefix(strings.TrimPrefix(c.Field, "response "), "$"):
			changes = append(changes, c)
			named = append(named, c)
		default:
			i := slices.IndexFunc(named, func(n reconcile.Change) bool { return spells(c.Registered, n.Registered) && spells(c.Found, n.Found) })
			if i >= 0 {
				named = slices.Delete(named, i, i+1)
			} else {
				changes = append(changes, legibleChange(c))
			}
		}
	}
	return changes, hashes
}

// spells reports whether text is the JSON for the string value, or both are nil.
func spells(text, value *string) bool {
	if text == nil || value == nil {
		return text == value
	}
	var decoded string
	return json.Unmarshal([]byte(*text), &decoded) == nil && decoded == *value
}

// legibleChange leaves the escapes in if they are all that differs.
func legibleChange(c reconcile.Change) reconcile.Change {
	side := func(text *string) *string {
		if text == nil {
			return nil
		}
		return new(legible(*text))
	}
	registered, found := side(c.Registered), side(c.Found)
	if registered != nil && found != nil && *registered == *found {
		return c
	}
	return reconcile.Change{Field: c.Field, Registered: registered, Found: found}
}

// jsonEscape matches an escaped backslash, a surrogate pair, or one escaped character.
var jsonEscape = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}`)

// legible writes out the visible characters beyond ASCII that a logger escaped in JSON text.
func legible(text string) string {
	if !strings.Contains(text, `\u`) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var decoded string
		err := json.Unmarshal([]byte(`"`+escape+`"`), &decoded)
		if r, _ := utf8.DecodeRuneInString(decoded); err != nil || r < utf8.RuneSelf || !strconv.IsGraphic(r) {
			return escape
		}
		return decoded
	})
}

// clipEvent shows the start of an event. An escaped character takes up to 12 bytes, so the rest need not be decoded.
func clipEvent(text string, limit int) string {
	return clip(legible(text[:min(len(text), 12*(limit+1))]), limit)
}

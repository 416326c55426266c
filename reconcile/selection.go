package reconcile

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"trailctl/internal/event"
	"trailctl/seal"
)

// A Selection says which calls of a trail Search, Recover and Export take, and whom they believe.
type Selection struct {
	Vault string
	Trust Trust
	Scope Scope

	// A call must have one of each list that is not empty. Its outcome is its response's, even if that is an entry of its own.
	Tools, Actors, Outcomes, IDs []string

	// Match, if set, must match one of a call's events, or one that is joined to it. It needs Keys.
	Match *regexp.Regexp

	Keys []seal.PrivateKey // holder keys

	// Progress, if set, is told how many of the entries to look through are done.
	Progress func(done, total int64)
}

func (s *Selection) validate() error {
	for _, name := range s.Outcomes {
		if !slices.Contains([]event.Outcome{event.OK, event.Failed, event.Denied, event.Unknown, event.Unreadable}, event.Outcome(name)) {
			return fmt.Errorf("--outcome: %q is no outcome; give ok, error, denied, unknown or unreadable", name)
		}
	}
	if s.Match != nil && len(s.Keys) == 0 {
		return errors.New("--match looks inside the sealed events; add the holder's --key")
	}
	return s.Scope.validate()
}

func (s *Selection) takesAll() bool {
	return s.Scope.isWhole() && s.Match == nil && len(s.Tools)+len(s.Actors)+len(s.Outcomes)+len(s.IDs) == 0
}

// matches also tries JSON with its needless escapes undone, so that spelling a word as \u0041 does not hide it.
func (s *Selection) matches(text []byte) bool {
	if len(text) == 0 {
		return false
	}
	if s.Match.Match(text) {
		return true
	}
	if !bytes.Contains(text, []byte(`\u`)) && !bytes.Contains(text, []byte(`\/`)) {
		return false
	}
	plain := jsontext.Value(bytes.Clone(text[max(0, bytes.IndexByte(text, '{')):]))
	return plain.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) == nil && s.Match.Match(plain)
}

// selects reports whether an entry is selected: by itself, or as a part or a second version of a call that is.
func (r *blockReader) selects(at position) bool {
	e := r.entry(at)
	if e == nil || e.Erased {
		return false
	}
	owner, owned := r.callOf[at]
	if e.Kind == event.SecondVersion {
		owner, owned = r.positionOf(e.Of)
	}
	return r.fits(at) || owned && r.fits(owner)
}

func (r *blockReader) fits(at position) bool {
	e := r.entry(at)
	if e == nil || e.Erased || !r.Scope.has(&e.Entry) || !among(r.Tools, e.Record.Tool) || !among(r.Actors, e.Record.Actor) ||
		!among(r.IDs, e.ID) || len(r.Outcomes) > 0 && !among(r.Outcomes, string(r.outcome(at))) {
		return false
	}
	return r.Match == nil || slices.ContainsFunc(r.texts(at), r.matches)
}

// outcome returns how a call ended. If its own entry does not say, those that are joined to it do, and a failure wins.
func (r *blockReader) outcome(at position) event.Outcome {
	outcome := r.entry(at).Record.Outcome
	if outcome != event.Unknown {
		return outcome
	}
	for _, part := range r.partsOf[at] {
		if said := part.outcome; said != "" && said != event.Unknown && (outcome == event.Unknown || outcome == event.OK) {
			outcome = said
		}
	}
	return outcome
}

// texts returns an entry's events, and then those that are joined to it.
func (r *blockReader) texts(at position) (texts [][]byte) {
	add := func(at position) {
		for _, text := range r.events(at) {
			if len(text) > 0 {
				texts = append(texts, text)
			}
		}
	}
	add(at)
	for _, part := range r.partsOf[at] {
		add(part.position)
	}
	return texts
}

package container

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

//go:embed envelopes.json
var builtin string

// An envelope is how one transport wraps events: in a JSON object, or behind a
// line's header. docs/transports.md describes its members.
type envelope struct {
	Name      string          `json:"name"`
	Transport event.Transport `json:"transport"`
	Inside    string          `json:"inside"`

	Needs  []condition `json:"needs"`
	May    []string    `json:"may"`
	Event  []path      `json:"event"`
	Each   path        `json:"each"`
	Time   []path      `json:"time"`
	Host   []path      `json:"host"`
	Source []path      `json:"source"`

	More    []condition `json:"more"`
	SplitAt int         `json:"splitAt"`
	Join    []path      `json:"join"`

	Partial  []path `json:"partial"`
	Total    path   `json:"total"`
	Withheld string `json:"withheld"`

	Header        *regexp.Regexp `json:"header"`
	Trailer       string         `json:"trailer"`
	OnlyEnvelopes bool           `json:"onlyEnvelopes"`

	row *envelope // of the elements at Each

	headerWords [][]byte // a line that lacks one of these is not tried against Header, which is slow
}

// A path leads through keys, and through the places of an array.
type path []string

func (p *path) UnmarshalText(text []byte) error {
	*p = strings.Split(string(text), ".")
	return nil
}

func (p path) in(v jsontree.Value) jsontree.Value {
	for _, step := range p {
		if v.Kind() != jsontree.Array {
			v = v.Get(step)
			continue
		}
		elements := slices.Collect(v.Children())
		at, err := strconv.Atoi(step)
		if err != nil || at < 0 || at >= len(elements) {
			return jsontree.Value{}
		}
		v = elements[at]
	}
	return v
}

// firstIn returns the first of the paths' values that is there.
func firstIn(paths []path, v jsontree.Value) (found jsontree.Value) {
	for _, p := range paths {
		if found = p.in(v); found.Exists() {
			break
		}
	}
	return found
}

// A condition is PATH, or PATH=VALUE with alternatives behind bars.
type condition struct {
	path   path
	values []string
}

func (c *condition) UnmarshalText(text []byte) error {
	name, values, compares := strings.Cut(string(text), "=")
	c.path = strings.Split(name, ".")
	if compares {
		c.values = strings.Split(values, "|")
	}
	return nil
}

func (c condition) holds(v jsontree.Value) bool {
	found := c.path.in(v)
	return found.Exists() && (c.values == nil || slices.Contains(c.values, string(found.Text())))
}

// writes reports whether the transport puts this key in its envelope.
func (e *envelope) writes(key []byte) bool {
	return slices.ContainsFunc(e.Needs, func(c condition) bool { return c.path[0] == string(key) }) ||
		slices.ContainsFunc(e.May, func(name string) bool {
			prefix, open := strings.CutSuffix(name, "*")
			return name == string(key) || open && len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix
		})
}

// fits reports whether v has the envelope's whole signature, and nothing that opening it would drop.
func (e *envelope) fits(v jsontree.Value) bool {
	if v.Kind() == jsontree.Array && len(slices.Collect(v.Children())) != len(e.Needs) || v.Kind() != jsontree.Array && !hasOnly(v, e.writes) {
		return false
	}
	if slices.ContainsFunc(e.Needs, func(c condition) bool { return !c.holds(v) }) {
		return false
	}
	if e.Each != nil {
		rows := e.Each.in(v)
		for row := range rows.Children() {
			if !e.row.fits(row) {
				return false
			}
		}
		return rows.Kind() == jsontree.Array
	}
	payloads := 0
	for _, p := range e.Event {
		if p.in(v).Exists() {
			payloads++
		}
	}
	return payloads == 1 && !repeatsKey(v)
}

// repeatsKey reports whether an object has a key twice, so that readers could differ on its value.
func repeatsKey(v jsontree.Value) bool {
	keys := make([][]byte, 0, 32)
	for member := range v.Children() {
		keys = append(keys, member.Key())
	}
	count := len(keys)
	slices.SortFunc(keys, bytes.Compare)
	return v.Kind() == jsontree.Object && len(slices.CompactFunc(keys, bytes.Equal)) < count
}

// Rules say how events are unwrapped.
type Rules struct {
	objects, headers []*envelope
	drop             []path
}

type envelopesFile struct {
	Envelopes []*envelope    `json:"envelopes"`
	Shapes    jsontext.Value `json:"shapes"` // for package shape
}

var builtinRules = sync.OnceValues(func() (*Rules, error) {
	r := new(Rules)
	return r, r.add(builtin)
})

// Compile returns the envelopes of some shapes files, then the built-in ones.
// Drop has the paths to take out of each event.
func Compile(files, drop []string) (*Rules, error) {
	r := new(Rules)
	for _, file := range files {
		if err := r.add(file); err != nil {
			return nil, fmt.Errorf("shapes file: envelopes: %w; see docs/transports.md", err)
		}
	}
	for _, name := range drop {
		keys := strings.Split(name, ".")
		if slices.Contains(keys, "") {
			return nil, fmt.Errorf("--drop: %q is no path of keys, such as shipper or meta.offset", name)
		}
		r.drop = append(r.drop, keys)
	}
	known, err := builtinRules()
	r.objects, r.headers = append(r.objects, known.objects...), append(r.headers, known.headers...)
	return r, err
}

// EnvelopeNames returns the names of the envelopes in a shapes file.
func EnvelopeNames(file string) (names []string) {
	var r Rules
	_ = r.add(file) // Compile reports a bad file
	for _, e := range slices.Concat(r.objects, r.headers) {
		names = append(names, e.Name)
	}
	return names
}

func (r *Rules) add(file string) error {
	var content envelopesFile
	if err := json.Unmarshal([]byte(file), &content, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	all := content.Envelopes
	for i, e := range all {
		if e == nil || e.Name == "" && e.Inside == "" || e.Header == nil && (len(e.Needs) == 0 || (e.Each == nil) == (len(e.Event) == 0)) {
			return fmt.Errorf("number %d needs a name, and either a header, or needs with one of event and each", i+1)
		}
		e.Transport = cmp.Or(e.Transport, event.Transport(e.Name))
		switch outer := slices.IndexFunc(all[:i], func(o *envelope) bool { return o.Name == e.Inside }); {
		case e.Inside != "" && (outer < 0 || e.Header != nil):
			return fmt.Errorf("no earlier envelope %q can hold number %d", e.Inside, i+1)
		case e.Inside != "":
			all[outer].row, e.Transport = e, all[outer].Transport
		case e.Header != nil:
			e.headerWords = wordsOf(e.Header)
			r.headers = append(r.headers, e)
		default:
			r.objects = append(r.objects, e)
		}
	}
	if slices.ContainsFunc(all, func(e *envelope) bool { return e.Each != nil && e.row == nil }) {
		return errors.New("one with each needs a later one that is inside it")
	}
	return nil
}

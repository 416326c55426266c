package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/shape"
	"trailctl/internal/instant"
)

// Options say how to read a log that is not recognised as it is. The zero
// Options suit every built-in shape. docs/mapping.md has the details.
type Options struct {
	// Map gives the path of a field in the events. Earlier choices are tried
	// first, and the built-in names last.
	Map []Choice `json:"map,omitempty"`

	// Set gives the server, actor, tool or outcome of the calls whose events do not state one.
	// It can also give the host of a raw file, which Over does not carry on.
	Set []Choice `json:"set,omitempty"`

	// Timezone is the IANA name or the offset of the times that do not settle their own zone.
	Timezone string `json:"timezone,omitempty"`

	// Shapes holds the content of each shapes file. Earlier ones are tried first.
	Shapes []string `json:"shapes,omitempty"`

	// Drop has the paths of fields that a shipper added. They are taken out of each event before it is hashed.
	Drop []string `json:"drop,omitempty"`
}

// A Choice gives a path or a value for a field: ts, server, tool, actor, args, argsHash, outcome, id or session.
type Choice struct {
	Field string `json:"field"`
	Value string `json:"value"`
}

const hostField = "host"

func isHost(c Choice) bool { return c.Field == hostField }

// ParseChoice reads FIELD=VALUE.
func ParseChoice(text string) (Choice, error) {
	name, value, ok := strings.Cut(text, "=")
	if !ok || value == "" {
		return Choice{}, fmt.Errorf("%q needs a field, an equals sign and a value, as in server=name", text)
	}
	if strings.EqualFold(name, hostField) {
		return Choice{hostField, value}, nil
	}
	field, err := shape.ParseField(name)
	return Choice{Field: field.String(), Value: value}, err
}

// IsZero reports whether o makes no choice.
func (o Options) IsZero() bool {
	return len(o.Map)+len(o.Set)+len(o.Shapes)+len(o.Drop) == 0 && o.Timezone == ""
}

// Validate reports the first thing in o that Read would refuse.
func (o Options) Validate() error {
	_, err := o.compile()
	return err
}

// Over returns o's choices followed by the earlier ones that still matter.
// Whatever either recognised is still recognised, unless o Narrows it. Repeats are dropped.
func (o Options) Over(earlier Options) Options {
	whole := func(c Choice) Choice { return c }
	return Options{
		Map:      firstOfEach(slices.Concat(o.Map, earlier.Map), whole),
		Set:      firstOfEach(slices.Concat(o.Set, slices.DeleteFunc(slices.Clone(earlier.Set), isHost)), func(c Choice) string { return c.Field }),
		Timezone: cmp.Or(o.Timezone, earlier.Timezone),
		Shapes:   firstOfEach(slices.Concat(o.Shapes, earlier.Shapes), strings.TrimSpace),
		Drop:     firstOfEach(slices.Concat(o.Drop, earlier.Drop), strings.TrimSpace),
	}
}

// Narrows reports whether o can hide what the earlier options show: take calls for no calls, or leave a part of an event out.
func (o Options) Narrows(earlier Options) bool {
	return slices.ContainsFunc(o.Drop, func(path string) bool { return !slices.Contains(earlier.Drop, path) }) ||
		slices.ContainsFunc(o.Shapes, func(file string) bool {
			return !slices.Contains(earlier.Shapes, file) && (shape.HasNonCallShape(file) || len(container.EnvelopeNames(file)) > 0)
		})
}

// Envelopes names the envelopes that the shapes files add.
func (o Options) Envelopes() (names []string) {
	for _, file := range o.Shapes {
		names = append(names, container.EnvelopeNames(file)...)
	}
	return names
}

// Skips names the shapes that leave events out.
func (o Options) Skips() (names []string) {
	for _, file := range o.Shapes {
		names = append(names, shape.Skips(file)...)
	}
	return names
}

// Equal reports whether two sets of options make the same choices.
func (o Options) Equal(other Options) bool {
	o, other = Options{}.Over(o), Options{}.Over(other) // drops repeats and hosts
	return slices.Equal(o.Map, other.Map) && slices.Equal(o.Set, other.Set) && o.Timezone == other.Timezone &&
		slices.Equal(o.Shapes, other.Shapes) && slices.Equal(o.Drop, other.Drop)
}

func firstOfEach[T any, K comparable](all []T, key func(T) K) (kept []T) {
	seen := map[K]bool{}
	for _, item := range all {
		if !seen[key(item)] {
			seen[key(item)] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// rules are Options made ready for use.
type rules struct {
	shapes    *shape.Set
	constants [shape.ID]string
	zone      *time.Location
	remapped  bool // the options may differ from those that a Parquet input was written with

	unwrapping   *container.Rules
	host         []byte
	wantsFormers bool

	alternatives []*rules
}

// compileFor compiles o, and an input's alternatives.
func (o Options) compileFor(in Input) (*rules, error) {
	r, err := o.compile()
	if err != nil {
		return nil, err
	}
	r.wantsFormers = in.Formers || len(o.Drop)+len(o.Envelopes()) > 0
	for _, alternative := range in.Alternatives {
		other, err := alternative.compile()
		if err != nil {
			return nil, err
		}
		r.alternatives = append(r.alternatives, other)
	}
	return r, nil
}

func (o Options) compile() (r *rules, err error) {
	r = new(rules)
	if o.Timezone != "" {
		if r.zone, err = instant.LoadZone(o.Timezone); err != nil {
			return nil, fmt.Errorf("--timezone: %w", err)
		}
	}
	for _, choice := range slices.Backward(o.Set) { // so that the first choice wins
		if isHost(choice) {
			r.host = []byte(choice.Value)
			continue
		}
		field, err := shape.ParseField(choice.Field)
		if err == nil {
			err = shape.CheckConstant(field, choice.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
		r.constants[field] = choice.Value
	}
	mappings := make([]shape.Mapping, len(o.Map))
	for i, choice := range o.Map {
		if mappings[i].Field, err = shape.ParseField(choice.Field); err != nil {
			return nil, fmt.Errorf("--map: %w", err)
		}
		mappings[i].Path = choice.Value
	}
	if r.shapes, err = shape.Compile(o.Shapes, mappings); err == nil {
		r.unwrapping, err = container.Compile(o.Shapes, o.Drop)
	}
	return r, err
}

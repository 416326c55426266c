// Package shape finds the fields of a tool call in an event. What it knows of
// each log is data: builtin.json, which is written like a user's shapes file.
// Shapes only label events. They have no say in which events match.
package shape

import (
	_ "embed"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Field is something that a shape can find in an event.
type Field int

// The fields.
const (
	Time Field = iota
	Server
	Tool
	Actor
	Args
	ArgsHash
	Outcome
	ID
	Session  // with ID, it joins a request to its response
	Greeting // the name that a server gives itself for the rest of a connection
	Dropped  // how many records the recorder lost
	Method   // what sort of other event it is
	Reply    // the JSON-RPC response, or the tool's result, that a gateway kept in the call's event
	Task     // the id of the task that gives a call's result later
	fieldCount
)

var fieldNames = [fieldCount]string{"ts", "server", "tool", "actor", "args", "argsHash", "outcome", "id", "session", "greeting", "dropped", "method", "reply", "task"}

func (f Field) String() string { return fieldNames[f] }

// ParseField reads a field's name, in any letter case.
func ParseField(name string) (Field, error) {
	i := slices.IndexFunc(fieldNames[:], func(known string) bool { return foldsTo([]byte(name), strings.ToLower(known)) })
	if i < 0 {
		return 0, fmt.Errorf("unknown field %q; the fields are %s", name, strings.Join(fieldNames[:Greeting], ", "))
	}
	return Field(i), nil
}

// A Role says what the events of a shape are.
type Role int

// The roles.
const (
	Call          Role = iota // a whole call
	Skip                      // left out on purpose
	Request                   // a call whose response is another event
	Response                  // the response to a tool call
	AnyResponse               // a response to a tool call or to something else
	OtherRequest              // a request that is no tool call
	OtherResponse             // a response to such a request
	Connect                   // the request that starts a connection
	Other                     // an event that is no call, and no half of an exchange
	TaskResult                // the later result of a call that was answered with a task
)

var roleNames = []string{"call", "skip", "request", "response", "any-response", "other-request", "other-response", "connect", "other", "task-result"}

type shapesFile struct {
	Shapes    []definition   `json:"shapes"`
	Envelopes jsontext.Value `json:"envelopes"` // for package container
}

// A definition is a shape as a shapes file has it. docs/mapping.md describes it.
type definition struct {
	Name     string            `json:"name"`
	Like     string            `json:"like"`
	Role     string            `json:"role"`
	Each     string            `json:"each"`
	Unique   bool              `json:"unique"`
	When     list              `json:"when"`
	Map      map[string]list   `json:"map"`
	Borrow   map[string]list   `json:"borrow"`
	Set      map[string]string `json:"set"`
	Outcomes []ruleText        `json:"outcomes"`
}

// A list is an array of strings, or one string.
type list []string

func (l *list) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		*l = list{""}
		return json.UnmarshalDecode(decoder, &(*l)[0])
	}
	return json.UnmarshalDecode(decoder, (*[]string)(l))
}

// A Shape recognises one kind of event.
type Shape struct {
	Name string
	Role Role
	// Borrow names the container's fields that stand in for those that the event lacks.
	Borrow [fieldCount][]string
	// Constant holds the values of fields that are nowhere in the log.
	Constant [fieldCount]string

	// PairsByServer says that every shape of this name states a server, so pairing can tell servers apart.
	PairsByServer bool
	// Unique says that the log never gives two calls one id.
	Unique bool

	builtin   bool
	needs     keyBits // an event with none of these keys cannot fit
	overrules []path  // paths from --map tool; an event that has one is a call, whatever this shape says
	eachText  string
	each      path
	when      []condition
	paths     [fieldCount][]path
	outcomes  []rule
}

// A Set is an ordered list of shapes. The first that fits an event is its shape.
type Set struct {
	shapes     []*Shape
	slots      map[string]int
	attributes int // the slot of OpenTelemetry's key
	jsonrpc    int // and of JSON-RPC's
	recorder   recorderSlots
	columns    map[string]bool // the folded names that mark a CSV header
	replies    []rule          // for the Reply field
}

// A Mapping says that a field is at a path, in every shape.
type Mapping struct {
	Field Field
	Path  string
}

//go:embed builtin.json
var builtin []byte

// Compile builds the set of a user's shapes files, then the built-in shapes.
func Compile(files []string, mappings []Mapping) (*Set, error) {
	if len(files)+len(mappings) == 0 {
		return builtinSet()
	}
	return compileSet(files, mappings)
}

var builtinSet = sync.OnceValues(func() (*Set, error) { return compileSet(nil, nil) })

func compileSet(files []string, mappings []Mapping) (*Set, error) {
	s := &Set{slots: map[string]int{}, columns: map[string]bool{}}
	s.attributes, s.jsonrpc = s.slot("attributes"), s.slot("jsonrpc")
	s.recorder = recorderSlots{s.slot("recorder"), s.slot("session"), s.slot("seq"), s.slot("server")}
	for _, file := range slices.Backward(append(slices.Clone(files), string(builtin))) {
		var content shapesFile
		if err := json.Unmarshal([]byte(file), &content, json.RejectUnknownMembers(true)); err != nil {
			return nil, fmt.Errorf(`shapes file: %w; it should be {"shapes": [...]}, as in docs/mapping.md`, err)
		}
		for i, d := range content.Shapes { // each file's shapes go ahead of the files compiled before it
			shape, err := s.compile(d, file != string(builtin))
			if err != nil {
				return nil, fmt.Errorf("shapes file: shape %d (%s): %w", i+1, d.Name, err)
			}
			s.shapes = slices.Insert(s.shapes, i, shape)
		}
	}
	var err error
	if s.replies, err = s.compileRules(replyRules); err != nil {
		return nil, err
	}
	lacksServer := map[string]bool{}
	for _, shape := range s.shapes {
		lacksServer[shape.Name] = lacksServer[shape.Name] || len(shape.paths[Server]) == 0
	}
	for _, shape := range s.shapes {
		shape.PairsByServer = !lacksServer[shape.Name]
	}
	for _, mapping := range slices.Backward(mappings) {
		if err := s.addMapping(mapping); err != nil {
			return nil, err
		}
	}
	for _, shape := range s.shapes {
		shape.needs = shape.neededKeys()
		for _, p := range slices.Concat(shape.paths[:ID]...) {
			s.columns[p.name()] = true
		}
	}
	return s, nil
}

// HasNonCallShape reports whether a shapes file has a shape whose events are no calls.
func HasNonCallShape(file string) bool {
	return slices.ContainsFunc(definitionsIn(file), func(d definition) bool {
		return d.Role != "" && !Role(slices.Index(roleNames, d.Role)).MayBeCall()
	})
}

// Skips returns the name and the selector of each shape of a file that leaves events out.
func Skips(file string) (names []string) {
	for _, d := range definitionsIn(file) {
		if d.Role == roleNames[Skip] {
			names = append(names, strings.TrimSpace(d.Name+" ("+strings.Join(d.When, ", ")+")"))
		}
	}
	return names
}

func definitionsIn(file string) []definition {
	var content shapesFile
	_ = json.Unmarshal([]byte(file), &content) // Compile reports a bad file
	return content.Shapes
}

func (s *Set) addMapping(mapping Mapping) error {
	p, err := s.compilePath(mapping.Path)
	if err != nil {
		return fmt.Errorf("--map %s: %w", mapping.Field, err)
	}
	p.byLogger, p.mapped = true, true
	for _, shape := range s.shapes {
		// A shape that already reads the tool from this path, and still sees no call, is not overruled.
		if mapping.Field == Tool && shape.builtin && shape.Role != Call && shape.Role != Request &&
			!slices.ContainsFunc(shape.paths[Tool], func(own path) bool { return own.name() == p.name() }) {
			shape.overrules = append(shape.overrules, p)
		}
		shape.paths[mapping.Field] = append([]path{p}, shape.paths[mapping.Field]...)
		shape.Borrow[mapping.Field] = append([]string{mapping.Path}, shape.Borrow[mapping.Field]...)
	}
	// The last shape takes whatever names a tool, by any of these paths.
	if selector := &s.shapes[len(s.shapes)-1].when[0]; mapping.Field == Tool || mapping.Field == Args {
		selector.paths = append(selector.paths, p)
	}
	return nil
}

// neededKeys returns the keys of which an event must have one to fit. That rules out most shapes with one test.
func (shape *Shape) neededKeys() (needs keyBits) {
	paths := shape.when[0].paths
	if shape.eachText != "" {
		paths = []path{shape.each}
	} else if shape.when[0].negate {
		return anyEvent
	}
	for _, p := range paths {
		if p.prefix != "" {
			needs |= anyLine
		}
		for _, r := range p.routes {
			needs |= bitOf(r.slot)
		}
	}
	return needs
}

// IsField reports whether some shape finds a field of a call under this name.
func (s *Set) IsField(name string) bool { return s.columns[string(appendFolded(nil, []byte(name)))] }

func (s *Set) compile(d definition, usersOwn bool) (_ *Shape, err error) {
	shape := &Shape{Borrow: [fieldCount][]string{Time: {"_time"}, Server: {"server", "source"}, Actor: {"actor"}}}
	if d.Like != "" {
		i := slices.IndexFunc(s.shapes, func(other *Shape) bool { return other.Name == d.Like })
		if i < 0 {
			return nil, fmt.Errorf("like: no earlier or built-in shape is named %q", d.Like)
		}
		*shape = *s.shapes[i]
	}
	shape.Name, shape.eachText, shape.Role = d.Name, d.Each, Call
	shape.builtin, shape.Unique = !usersOwn, shape.Unique || d.Unique
	if d.Role != "" {
		if shape.Role = Role(slices.Index(roleNames, d.Role)); shape.Role < 0 {
			return nil, fmt.Errorf("unknown role %q; the roles are %s", d.Role, strings.Join(roleNames, ", "))
		}
	}
	if len(d.When) == 0 {
		return nil, errors.New(`it needs a selector, such as "when": "type=tool_call"`)
	}
	if shape.when, err = compileAll(d.When, s.compileCondition); err != nil {
		return nil, err
	}
	if d.Each != "" {
		if shape.each, err = s.compilePath(d.Each); err != nil {
			return nil, err
		}
	}
	if d.Outcomes != nil {
		if shape.outcomes, err = s.compileRules(d.Outcomes); err != nil {
			return nil, err
		}
	}
	return shape, errors.Join(
		eachField(d.Map, func(f Field, paths list) (err error) {
			shape.paths[f], err = compileAll(paths, s.compilePath)
			for i := range shape.paths[f] {
				shape.paths[f][i].byLogger = shape.paths[f][i].byLogger || usersOwn
			}
			return err
		}),
		eachField(d.Borrow, func(f Field, names list) error {
			shape.Borrow[f] = names
			switch f {
			case Time:
				shape.Borrow[f] = append(names, "_time")
			case Server, Actor:
			default:
				return fmt.Errorf("only ts, server and actor can be borrowed, not %s", f)
			}
			return nil
		}),
		eachField(d.Set, func(f Field, value string) error {
			shape.Constant[f] = value
			return CheckConstant(f, value)
		}))
}

// CheckConstant reports whether a field can be given this value from outside the log.
func CheckConstant(f Field, value string) error {
	switch {
	case f != Server && f != Actor && f != Tool && f != Outcome:
		return fmt.Errorf("only server, actor, tool and outcome can be set, not %s", f)
	case f == Outcome && !slices.Contains([]string{"ok", "error", "denied", "unknown"}, value):
		return fmt.Errorf("unknown outcome %q; give ok, error, denied or unknown", value)
	case value == "":
		return fmt.Errorf("%s needs a value", f)
	}
	return nil
}

func compileAll[T any](texts list, compile func(string) (T, error)) ([]T, error) {
	all := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if all[i], err = compile(text); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func eachField[T any](byName map[string]T, use func(Field, T) error) error {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		f, err := ParseField(name)
		if err == nil {
			err = use(f, byName[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package reconcile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"trailctl/internal/event"
)

// A CauseKind names an innocent cause that can be recognised.
type CauseKind string

// The kinds of cause. A finding is grouped under the first that fits it.
const (
	HostNotLogged   CauseKind = "host_not_in_log"
	HostUnknown     CauseKind = "host_not_in_trail"
	ServerNotLogged CauseKind = "server_not_in_log"
	ServerUnknown   CauseKind = "server_not_in_trail"
	Retention       CauseKind = "retention"
	ExportEndsEarly CauseKind = "export_ends_early"
	BeforeTheTrail  CauseKind = "before_the_trail"
	NotBackfilled   CauseKind = "not_backfilled"
	FilteredExport  CauseKind = "filtered_export"
	AddedField      CauseKind = "added_field"
	RegisteredLate  CauseKind = "registered_late"
	Unrecognised    CauseKind = "unrecognised" // no cause fits, so only an order can settle them
)

// A Cause is an innocent account that fits some findings. An intruder can imitate
// any of them, so it is a question for the reader and changes no verdict.
type Cause struct {
	Kind     CauseKind `json:"kind"`
	Findings int64     `json:"findings"`
	Span     Span      `json:"span"`  // of the findings
	Names    []string  `json:"names"` // the first few of the absent servers or hosts, or the added fields

	// Flags settle the findings when they are given to the same check, in place of any
	// of the same name but --drop. They are empty if it takes a key to work them out, or an order.
	Flags []string `json:"flags"`

	// Order has the arguments of the order that settles them, with words in capitals to fill in.
	Order []string `json:"order"`
}

// A candidateCause is a cause that the overview allows. It counts the findings that fit it.
type candidateCause struct {
	Cause
	fits func(*Finding) bool

	// Its flags narrow the check to this.
	scope     Scope
	callsOnly bool

	span  event.Span
	lag   time.Duration
	hides map[CauseKind]bool // the causes of the other tampering that its flags would hide; "" stands for no cause
}

func (s *overview) candidates() (all []*candidateCause) {
	add := func(kind CauseKind, scope Scope, fits func(*Finding) bool) *candidateCause {
		h := &candidateCause{Kind: kind, scope: scope, fits: fits, hides: map[CauseKind]bool{}}
		all = append(all, h)
		return h
	}
	absent := func(kind CauseKind, scope Scope, names map[string]bool, fits func(*Finding) bool) {
		if len(names) > 0 {
			add(kind, scope, fits).Names = slices.Sorted(maps.Keys(names))[:min(len(names), mostNames)]
		}
	}
	hosts, servers := Scope{Hosts: s.hosts.inBoth}, Scope{Servers: s.servers.inBoth}
	absent(HostNotLogged, hosts, s.hosts.notLogged, func(f *Finding) bool { return f.causeFacts.absent && s.hosts.notLogged[f.Host] })
	absent(HostUnknown, hosts, s.hosts.unknown, func(f *Finding) bool { return f.causeFacts.onlyLogged && s.hosts.unknown[f.Host] })
	absent(ServerNotLogged, servers, s.servers.notLogged, func(f *Finding) bool { return f.causeFacts.absent && s.servers.notLogged[f.Record.Server] })
	absent(ServerUnknown, servers, s.servers.unknown, func(f *Finding) bool { return f.causeFacts.onlyLogged && s.servers.unknown[f.Record.Server] })

	if !s.logged.IsZero() {
		add(Retention, Scope{Since: s.logged.From.UTC()}, func(f *Finding) bool { return precedes(f.causeFacts.lacked.To, s.logged.From) })
		add(ExportEndsEarly, Scope{Until: justAfter(s.logged.To)}, func(f *Finding) bool { return precedes(s.logged.To, f.causeFacts.lacked.From) })
	}
	if s.logged.Overlaps(s.covered) {
		add(BeforeTheTrail, Scope{Since: s.covered.From.UTC()}, func(f *Finding) bool {
			return f.Verdict == Uncovered && precedes(f.causeFacts.placed, s.covered.From)
		})
		add(NotBackfilled, Scope{Until: justAfter(s.covered.To)}, func(f *Finding) bool {
			return f.Verdict == Uncovered && precedes(s.covered.To, f.causeFacts.placed)
		})
	}
	add(FilteredExport, Scope{}, func(f *Finding) bool {
		return s.sharesCalls && f.Kind == AboutEvent && (f.Verdict == Uncovered && f.causeFacts.onlyLogged ||
			f.Verdict == Unverified && f.causeFacts.absent && f.Method != event.TaskResult)
	}).callsOnly = true
	add(AddedField, Scope{}, func(f *Finding) bool {
		_, onlyAdded := addedFields(f.Changes)
		return f.Verdict == Modified && f.causeFacts.sameRecord && onlyAdded && f.causeFacts.placed.Valid && !precedes(f.causeFacts.placed, s.lastUnchanged[f.Host])
	})
	add(RegisteredLate, Scope{}, func(f *Finding) bool { return f.Verdict == Late })
	return all
}

func precedes(a, b event.Time) bool { return a.Valid && b.Valid && a.Millis < b.Millis }

// justAfter returns the least --until that includes t.
func justAfter(t event.Time) time.Time { return t.UTC().Add(time.Millisecond) }

func (h *candidateCause) take(f *Finding) {
	h.Findings++
	h.span.Add(f.causeFacts.placed)
	switch h.Kind {
	case RegisteredLate:
		h.lag = max(h.lag, f.RegisteredAt.Sub(f.Record.Time.UTC()))
	case AddedField:
		paths, _ := addedFields(f.Changes)
		for _, path := range paths {
			if len(h.Names) <= mostAddedFields && !slices.Contains(h.Names, path) {
				h.Names = append(h.Names, path)
			}
		}
	}
}

// wouldHide reports whether a check with the cause's flags might not show a finding.
func (h *candidateCause) wouldHide(f *Finding) bool {
	return h.callsOnly && f.Kind == AboutEvent ||
		!h.scope.hasTime(f.causeFacts.placed) || !among(h.scope.Servers, f.Record.Server) || !among(h.scope.Hosts, f.Host)
}

const mostAddedFields = 10

// isShown reports whether enough findings fit it to offer it.
func (h *candidateCause) isShown() bool {
	if h.Kind == AddedField {
		return h.Findings >= fewestForPattern && len(h.Names) <= mostAddedFields
	}
	return h.Findings > 0
}

func (h *candidateCause) cause() Cause {
	c := h.Cause
	c.Span, c.Flags = spanOf(h.span), h.scope.flags()
	switch h.Kind {
	case FilteredExport:
		c.Flags = []string{"--calls-only"}
	case AddedField:
		slices.Sort(c.Names)
		c.Flags = repeatFlag("--drop", c.Names)
	case RegisteredLate:
		c.Flags = []string{"--max-lag", fmt.Sprintf("%dh", h.lag/time.Hour+1)}
	}
	return c
}

// flags returns the arguments that ask for the scope.
func (s Scope) flags() []string {
	return slices.Concat(timeFlag("--since", s.Since), timeFlag("--until", s.Until), repeatFlag("--server", s.Servers), repeatFlag("--host", s.Hosts))
}

func timeFlag(flag string, t time.Time) []string {
	if t.IsZero() {
		return nil
	}
	return []string{flag, t.UTC().Format(time.RFC3339Nano)}
}

func repeatFlag(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}

// droppable matches a JSON path that --drop can spell: keys alone, with no dot in any.
var droppable = regexp.MustCompile(`^(response )?\$(\.\w+|\["[^".\\\[\]]{1,199}"\])+$`)

// addedFields returns the paths that a key shows were added to the events. It
// reports false if anything else changed inside them.
func addedFields(changes []Change) (paths []string, onlyAdded bool) {
	for _, c := range changes {
		_, steps, isPath := strings.Cut(c.Field, "$")
		if !isPath {
			continue
		}
		if c.Registered != nil || !droppable.MatchString(c.Field) {
			return nil, false
		}
		paths = append(paths, strings.ReplaceAll(strings.ReplaceAll(steps, `["`, "."), `"]`, "")[1:])
	}
	return paths, true
}

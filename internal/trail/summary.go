package trail

import (
	"cmp"
	"slices"
	"time"

	"trailctl/commit"
	"trailctl/internal/event"
)

// SummaryStep spaces the summaries. Every 16th run sums up the runs since the 16th before it, every
// 256th also those since the 256th before it, and so on. Any run is then a few steps from the head.
const SummaryStep = 16

// A Summary says enough of some consecutive runs that most commands need not read them.
type Summary struct {
	Totals
	Servers []Server `json:"servers,omitempty"`
}

// Totals is the part of a Summary that is checked when its runs are read.
type Totals struct {
	First    int         `json:"first"`
	Last     int         `json:"last"`
	Previous commit.Hash `json:"previous"` // the root of the checkpoint before First; zero for none
	Root     commit.Hash `json:"root"`     // of Last's

	Entries   [event.Kinds]int64 `json:"entries"`
	Documents int64              `json:"documents"` // the calls that get a document at the registry

	Span     event.Span `json:"span"` // as in an Extent
	Past     event.Span `json:"past"`
	Untimed  bool       `json:"untimed,omitzero"`
	Zoneless bool       `json:"zoneless,omitzero"`

	Notable    bool `json:"notable,omitzero"`    // a run changed options, holders or orders, has second versions or is in format 1; every command reads it
	Prefixes   bool `json:"prefixes,omitzero"`   // a backfill noted how far it read a log with no times, or a recorder's
	Backfilled bool `json:"backfilled,omitzero"` // a run has entries that no follow took from a file
	Pulls      bool `json:"pulls,omitzero"`      // a run has the Cursor of a pull from Splunk
	Positions  bool `json:"positions,omitzero"`  // a run has the Position of every followed file
}

// Summarise returns the Summary of one run.
func Summarise(c *Checkpoint, m *Manifest) Summary {
	statement := &c.Statement
	s := Summary{
		First: statement.Number, Last: statement.Number, Previous: *cmp.Or(statement.Previous, new(commit.Hash)), Root: c.Root,
		Past: m.Past, Positions: m.Positions, Notable: m.Changes || m.Order || len(m.Versions) > 0 || statement.IsFormat1(),
	}
	for kind := range event.Kind(event.Kinds) {
		for _, segment := range *m.Segments(kind) {
			s.Entries[kind] += segment.Entries
			s.Span.Join(segment.Span)
			s.Untimed, s.Zoneless = s.Untimed || segment.Untimed, s.Zoneless || segment.Zoneless
		}
	}
	if !m.CheckpointOnly {
		s.Documents = s.Entries[event.Call]
	}
	for _, source := range m.Sources {
		s.Prefixes = s.Prefixes || source.ReadBytes > 0 && source.Followed == nil || len(source.Recorded) > 0 && !m.Followed
		s.Backfilled = s.Backfilled || source.Followed == nil
		s.Pulls = s.Pulls || source.Cursor != Cursor{}
	}
	for _, server := range m.Servers {
		server.Added = m.CreatedAt
		s.Servers = append(s.Servers, server)
	}
	return s
}

// Join adds the runs that follow.
func (t *Totals) Join(next *Totals) {
	if t.First == 0 {
		t.First, t.Previous = next.First, next.Previous
	}
	t.Last, t.Root, t.Documents = next.Last, next.Root, t.Documents+next.Documents
	for kind, n := range next.Entries {
		t.Entries[kind] += n
	}
	t.Span.Join(next.Span)
	t.Past.Join(next.Past)
	t.Untimed = t.Untimed || next.Untimed
	t.Zoneless = t.Zoneless || next.Zoneless
	t.Notable = t.Notable || next.Notable
	t.Prefixes = t.Prefixes || next.Prefixes
	t.Pulls = t.Pulls || next.Pulls
	t.Positions = t.Positions || next.Positions
	t.Backfilled = t.Backfilled || next.Backfilled
}

// Join adds the runs that follow.
func (s *Summary) Join(next *Summary) {
	s.Totals.Join(&next.Totals)
	for _, server := range next.Servers {
		sum := s.server(server.Name)
		sum.Calls, sum.Added = sum.Calls+server.Calls, server.Added
		sum.Span.Join(server.Span)
	}
}

// A manifest or a summary names this many servers. Calls to any more count under OtherServers.
const (
	MaxServers   = 1024
	OtherServers = "(other servers)"
)

func (s *Summary) server(name string) *Server {
	at, found := slices.BinarySearchFunc(s.Servers, name, func(server Server, name string) int { return cmp.Compare(server.Name, name) })
	switch {
	case found:
	case len(s.Servers) >= MaxServers && name != OtherServers:
		return s.server(OtherServers)
	default:
		s.Servers = slices.Insert(s.Servers, at, Server{Name: name})
	}
	return &s.Servers[at]
}

// Extent returns what tells whether a search must read the runs.
func (t *Totals) Extent() *Extent {
	return &Extent{Span: t.Span, Untimed: t.Untimed, Zoneless: t.Zoneless, AnyServer: true}
}

// A Server sums up one server's calls.
type Server struct {
	Name  string     `json:"name"`
	Calls int64      `json:"calls"`
	Span  event.Span `json:"span"`
	Added time.Time  `json:"added,omitzero"` // in a Summary, when the last run with a call to it was made
}

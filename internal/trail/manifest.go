package trail

import (
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/seal"
)

// A run has a list of entries for each kind. Every block and segment of a list is full, but for the last.
const (
	BlockEntries   = 1024
	SegmentBlocks  = 64
	SegmentEntries = BlockEntries * SegmentBlocks
	MaxRunEntries  = 1 << 40
)

// A Manifest describes a run. Its checkpoint holds its hash.
type Manifest struct {
	SettingsHash   event.Hash     `json:"settingsHash"` // of vault.json
	CreatedAt      time.Time      `json:"createdAt"`
	Version        string         `json:"version"` // of trailctl
	Holder         seal.PublicKey `json:"holder"`
	DataKey        *DataKey       `json:"dataKey,omitzero"`
	CheckpointOnly bool           `json:"checkpointOnly"`
	ChainID        int64          `json:"chainId,omitzero"`
	Reading        ingest.Options `json:"reading,omitzero"`
	Replica        Replica        `json:"replica,omitzero"`
	Registered     []Registration `json:"registered,omitempty"`
	Sources        []Source       `json:"sources"`
	Servers        []Server       `json:"servers"`

	Order     bool `json:"order,omitzero"`     // the run holds an order
	Changes   bool `json:"changes,omitzero"`   // it is the first run, or has other options or holders than the one before
	Followed  bool `json:"followed,omitzero"`  // it was made by following files
	Positions bool `json:"positions,omitzero"` // its Sources list every followed file, and not only those that grew

	// Recorded says which lines of each recorder the earlier runs saw. It is set only along with Positions.
	Recorded []ingest.Series `json:"recorded,omitempty"`

	// Earlier sums up the runs just before this one: 15, then 255, and so on, as far as its number allows.
	Earlier []Summary `json:"earlier,omitempty"`

	// Format1 sums up, in the first run of format 2, all the runs before it.
	Format1 *Totals `json:"format1,omitzero"`

	Calls    []Segment `json:"segments"`
	Others   []Segment `json:"eventSegments,omitempty"`
	Versions []Segment `json:"versionSegments,omitempty"`

	// Past is the span of the run's events, less any dated after the run, as are
	// the Servers' spans. One wrong clock must not make the time before it look
	// covered, or a silent server look alive.
	Past event.Span `json:"past"`
}

// A Replica says where the runs are copied to, and for how long each is locked there.
type Replica struct {
	Address     string `json:"address"`
	LockSeconds int64  `json:"lockSeconds,omitzero"`
}

// Holders returns the public keys that open the run's events.
func (m *Manifest) Holders() (keys []seal.PublicKey) {
	if m.DataKey == nil {
		return []seal.PublicKey{m.Holder}
	}
	for _, wrapped := range m.DataKey.Wrapped {
		keys = append(keys, wrapped.Holder)
	}
	return keys
}

// EventKey returns the key that the run's events are sealed to.
func (m *Manifest) EventKey() seal.PublicKey {
	if m.DataKey == nil {
		return m.Holder
	}
	return m.DataKey.Public
}

// HasHoldersOf reports whether the run has the holders and the data key of an earlier one.
// If that one is in format 1, it has no data key, and any will do.
func (m *Manifest) HasHoldersOf(earlier *Manifest) bool {
	return m.Holder == earlier.Holder && slices.Equal(m.Holders(), earlier.Holders()) &&
		(earlier.DataKey == nil || m.DataKey != nil && m.DataKey.Public == earlier.DataKey.Public)
}

// Segments returns the run's list of one kind of entry.
func (m *Manifest) Segments(kind event.Kind) *[]Segment {
	return [event.Kinds]*[]Segment{&m.Calls, &m.Others, &m.Versions}[kind]
}

// List returns how many entries of a kind the run has, and the tree over their segments.
func (m *Manifest) List(kind event.Kind) (count int64, tree Tree) {
	for _, s := range *m.Segments(kind) {
		count += s.Entries
	}
	return count, TreeOver(*m.Segments(kind), func(s *Segment) event.Hash { return s.Root })
}

// A Registration says when an earlier checkpoint was registered, so that a check need not ask.
type Registration struct {
	Checkpoint int       `json:"checkpoint"`
	At         time.Time `json:"at"`
}

// A Source is one input of a run.
type Source struct {
	Name    string     `json:"name"`
	Bytes   int64      `json:"bytes"`
	SHA256  event.Hash `json:"sha256"`
	Format  string     `json:"format"`
	Calls   int64      `json:"calls"`
	Others  int64      `json:"otherEvents"`
	Skipped int64      `json:"skipped"`

	// Logs has the sum of the event hashes of each log in the input. It is the same in any container.
	Logs []event.Hash `json:"logs,omitempty"`

	// An input with events that have no time also records which file it was and how
	// far it was read, so that the same file, grown longer, adds only its new events.
	Path       string     `json:"path,omitzero"`
	Inode      string     `json:"inode,omitzero"`
	ReadBytes  int64      `json:"readBytes,omitzero"`
	ReadSHA256 event.Hash `json:"readSha256,omitzero"`

	// Followed is set for a file that is followed. ReadBytes and ReadSHA256 are then of all that was seen of it.
	Followed *Position `json:"followed,omitzero"`

	// Cursor is set for a pull from Splunk that was whole.
	Cursor Cursor `json:"cursor,omitzero"`

	// Recorded says which lines of each recorder the input had.
	Recorded []ingest.Series `json:"recorded,omitempty"`
}

// Stored returns how many of the ReadBytes are in the trail.
func (s *Source) Stored() int64 {
	if s.Followed != nil {
		return s.Followed.Next.Done
	}
	return s.ReadBytes
}

// A Position says how far a followed log is in the trail, wherever its file is moved or copied.
type Position struct {
	ID    event.Hash    `json:"id"`
	Head  ingest.Prefix `json:"head"` // the log's first bytes, which identify a copy that is still being written
	Next  ingest.Resume `json:"next"`
	Stamp Stamp         `json:"stamp"`
}

// A Stamp tells, without reading a file, whether it may have changed.
type Stamp struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"` // in nanoseconds since 1970
}

// A Cursor says how far the results of a search are in the trail.
type Cursor struct {
	Search        event.Hash `json:"search"` // of the URL and the search
	IndexedBefore time.Time  `json:"indexedBefore"`
}

// A Segment describes up to SegmentBlocks blocks, which are stored together.
type Segment struct {
	Extent
	IndexHash event.Hash `json:"indexSha256"`
	PackBytes int64      `json:"packBytes,omitzero"`

	// OutlineHash binds the Stretches of its blocks, so that a proof can show them without the index, which names servers.
	OutlineHash event.Hash `json:"outlineHash,omitzero"`
}

// An Index lists a segment's blocks. It is a file of its own, so that a large
// vault costs no more to open than a small one.
type Index struct {
	Blocks []Block `json:"blocks"`
}

// Tree builds the tree over the segment's blocks.
func (x *Index) Tree() Tree { return TreeOver(x.Blocks, func(b *Block) event.Hash { return b.Root }) }

// A Block describes the entries that are stored and checked together.
type Block struct {
	Extent
	Packs  []Pack     `json:"packs"`
	Digest event.Hash `json:"digest,omitzero"` // in format 1
}

// A Pack is the events of some consecutive entries, compressed and then sealed.
type Pack struct {
	Entries int        `json:"calls"`
	Size    int64      `json:"size"` // before compression
	Bytes   int64      `json:"bytes"`
	SHA256  event.Hash `json:"sha256"`
}

// An Extent says enough of a block or a segment to tell whether a search must open it.
type Extent struct {
	Entries  int64      `json:"calls"`
	Root     event.Hash `json:"root"`
	Span     event.Span `json:"span"`              // of requests and responses
	Answered int64      `json:"answered,omitzero"` // entries with two events
	Untimed  bool       `json:"untimed,omitzero"`  // some event has no time, not even its neighbour's
	Zoneless bool       `json:"zoneless,omitzero"` // some context has a time with no zone

	// Servers is complete unless AnyServer is set: there are too many, or some
	// name is not the event's own, and another log may give another.
	Servers   []string `json:"servers,omitempty"`
	AnyServer bool     `json:"anyServer,omitzero"`
}

const maxListedServers = 32

// Add counts an entry in.
func (x *Extent) Add(e *event.Entry) {
	x.Entries++
	if e.Request.Exists() && e.Response.Exists() {
		x.Answered++
	}
	for _, ev := range e.Events() {
		x.Span.Add(ev.Time)
		x.Untimed = x.Untimed || !ev.Time.Valid && ev.Exists()
		x.Zoneless = x.Zoneless || ev.Context.Zoneless()
	}
	x.addServer(e.Record.Server, e.Origins.Server)
}

func (x *Extent) addServer(name string, origin event.Origin) {
	certain := name != "" && origin == event.FromEvent
	switch {
	case x.AnyServer, certain && slices.Contains(x.Servers, name):
	case certain && len(x.Servers) < maxListedServers:
		x.Servers = append(x.Servers, name)
	default:
		x.Servers, x.AnyServer = nil, true
	}
}

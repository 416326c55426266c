package vault

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"trailctl/internal/disk"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// A RunWriter adds one run. Nothing shows in the vault until Commit.
type RunWriter struct {
	// SetAside lists where unfinished runs were moved to make room.
	SetAside []string

	vault    *Folder
	servers  map[string]*trail.Server
	manifest trail.Manifest // its segments and its span
	lists    [event.Kinds]list
	order    *trail.Order
	number   int
}

// A list is the entries of one kind so far.
type list struct {
	count   int64
	segment *segmentWriter
}

// NewRun starts the run that follows the vault's last. The caller holds LockWriting, and has checked the chain.
func (v *Folder) NewRun() (*RunWriter, error) {
	w := &RunWriter{vault: v, number: v.Last() + 1, servers: map[string]*trail.Server{}}
	for _, name := range append(v.Unfinished(), stagingDir) {
		if err := w.setAside(name); err != nil {
			return nil, err
		}
	}
	return w, v.dir.Mkdir(stagingDir)
}

func (w *RunWriter) setAside(name string) error {
	dir := w.vault.dir
	if _, err := dir.Lstat(name); err != nil {
		return nil // it is not there
	}
	if err := dir.Mkdir(asideDir); err != nil {
		return err
	}
	to := path.Join(asideDir, time.Now().UTC().Format("20060102T150405Z-")+rand.Text()[:6])
	w.SetAside = append(w.SetAside, dir.Path(to))
	return dir.Rename(name, to)
}

// Add appends entries of one kind, which lie within one block, and their sealed
// pack of events, which had size bytes before compression.
func (w *RunWriter) Add(entries []trail.Entry, events []byte, size int) error {
	if len(entries) == 0 {
		return errors.New("internal error: a pack has no entries")
	}
	kind := entries[0].Kind
	l := &w.lists[kind]
	if entries[0].Seq != l.count || l.count%trail.BlockEntries+int64(len(entries)) > trail.BlockEntries {
		return errors.New("internal error: entries do not fit their block")
	}
	if l.segment == nil {
		if err := w.startSegment(kind); err != nil {
			return err
		}
	}
	for i := range entries {
		entries[i].Run = int64(w.number)
	}
	w.tally(entries)
	if err := l.segment.add(entries, events, size); err != nil {
		return err
	}
	if l.count += int64(len(entries)); l.count%trail.SegmentEntries == 0 {
		return w.finishSegment(kind)
	}
	return nil
}

func (w *RunWriter) startSegment(kind event.Kind) (err error) {
	if w.lists[kind].count == 0 && kind != event.Call {
		if err := w.vault.dir.Mkdir(path.Join(stagingDir, kindFolders[kind])); err != nil {
			return err
		}
	}
	w.lists[kind].segment, err = newSegmentWriter(w.vault.dir, kind, len(*w.manifest.Segments(kind)))
	return err
}

// tally counts each server's calls, and widens its span and the run's. It leaves out second
// versions and times in the future, which must not make any time look covered.
func (w *RunWriter) tally(entries []trail.Entry) {
	now := time.Now().UnixMilli()
	past := func(t event.Time) event.Time { return event.Time{Millis: t.Millis, Valid: t.Valid && t.Millis <= now} }
	for i := range entries {
		e := &entries[i]
		if e.Kind == event.Call {
			server := w.server(e.Record.Server)
			server.Calls++
			server.Span.Add(past(e.Record.Time))
		}
		if e.Kind != event.SecondVersion {
			w.manifest.Past.Add(past(e.Request.StatedTime()))
			w.manifest.Past.Add(past(e.Response.StatedTime()))
		}
	}
}

func (w *RunWriter) server(name string) *trail.Server {
	if server := w.servers[name]; server != nil {
		return server
	}
	if len(w.servers) >= trail.MaxServers && name != trail.OtherServers {
		return w.server(trail.OtherServers)
	}
	server := &trail.Server{Name: strings.Clone(name)}
	w.servers[server.Name] = server
	return server
}

func (w *RunWriter) finishSegment(kind event.Kind) error {
	l, segments := &w.lists[kind], w.manifest.Segments(kind)
	if l.segment == nil {
		return nil
	}
	segment, err := l.segment.finish()
	*segments, l.segment = append(*segments, segment), nil
	return err
}

// Create starts a further file of the run.
func (w *RunWriter) Create(name string) (*disk.File, error) {
	return w.vault.dir.Create(path.Join(stagingDir, name))
}

// SetOrder makes the run an order. Its targets must be created too.
func (w *RunWriter) SetOrder(order *trail.Order) error {
	text, err := encode(order)
	w.order = order
	return cmp.Or(err, w.vault.dir.WriteFile(path.Join(stagingDir, OrderFile), text))
}

// Commit completes the manifest, makes the checkpoint, and moves the run into
// the vault. Every byte is durable before that one rename, so a crash leaves
// the whole run or none of it.
func (w *RunWriter) Commit(manifest trail.Manifest, issuer *seal.PrivateKey) (*Run, error) {
	for kind := range event.Kind(event.Kinds) {
		if err := w.finishSegment(kind); err != nil {
			return nil, err
		}
		*manifest.Segments(kind) = *w.manifest.Segments(kind)
	}
	manifest.SettingsHash, manifest.Past = trail.HashFile(trail.Format, w.vault.settingsText), w.manifest.Past
	for _, name := range slices.Sorted(maps.Keys(w.servers)) {
		manifest.Servers = append(manifest.Servers, *w.servers[name])
	}
	head := cmp.Or(w.vault.Head(), &Run{})
	manifest.Order = w.order != nil
	manifest.Changes = head.Number == 0 || head.Format() != trail.Format || !manifest.Reading.Equal(head.Manifest.Reading)
	var err error
	if manifest.Earlier, err = w.vault.summaries(); err != nil {
		return nil, err
	}
	manifest.Format1 = nil
	if head.Checkpoint.Statement.IsFormat1() {
		before, err := w.vault.Total(1)
		if err != nil {
			return nil, err
		}
		manifest.Format1 = &before.Totals
	}
	manifestText, err := encode(manifest)
	if err != nil {
		return nil, err
	}
	if len(manifestText) > maxListFile {
		return nil, fmt.Errorf("the run's manifest would pass the limit of %d MiB; backfill fewer files at a time", maxListFile>>20)
	}
	statement := w.statement(&manifest, head)
	statement.ManifestHash = trail.HashFile(trail.Format, manifestText)
	checkpoint, err := trail.NewCheckpoint(statement, issuer)
	if err != nil {
		return nil, err
	}
	parent := runsDir
	if manifest.Followed {
		parent = journalDir
	}
	if err := w.publish(manifestText, checkpoint, ownFolder(parent, w.number)); err != nil {
		return nil, err
	}
	run := &Run{Number: w.number, Checkpoint: checkpoint, Manifest: manifest, Order: w.order, vault: w.vault.Vault}
	w.vault.parts = append(w.vault.parts, &Part{run.Summary(), run})
	if manifest.Order {
		w.vault.findOrders()
	}
	return run, nil
}

func (w *RunWriter) statement(manifest *trail.Manifest, head *Run) trail.Statement {
	list := func(kind event.Kind) (int64, event.Hash) {
		count, tree := manifest.List(kind)
		return count, tree.Root()
	}
	s := trail.Statement{Format: trail.Format, Trail: w.vault.Settings.Trail, Number: w.number, Further: new(trail.Further)}
	s.Count, s.CallsRoot = list(event.Call)
	s.EventCount, s.EventsRoot = list(event.Other)
	s.VersionCount, s.VersionsRoot = list(event.SecondVersion)
	s.OutlineHash = trail.HashOutline(manifest.Outline())
	if head.Number > 0 {
		s.Previous = &head.Checkpoint.Root
	}
	if w.order != nil {
		text, _ := encode(w.order) // as SetOrder did
		s.Order = new(trail.HashFile(trail.Format, text))
	} else if latest := head.Checkpoint.Statement.LatestOrder(); !latest.IsZero() {
		s.Order = &latest
	}
	earlier := head.Checkpoint.Statement.Earlier()
	earlier.Join(head.Manifest.Past)
	s.SetEarlier(earlier)
	return s
}

func (w *RunWriter) publish(manifest []byte, checkpoint trail.Checkpoint, to runFolder) error {
	dir := w.vault.dir
	text, err := encode(checkpoint)
	if err != nil {
		return err
	}
	if err := dir.WriteFile(path.Join(stagingDir, ManifestFile), manifest); err != nil {
		return err
	}
	if err := dir.WriteFile(path.Join(stagingDir, CheckpointFile), text); err != nil {
		return err
	}
	for kind, l := range w.lists {
		if l.count == 0 && event.Kind(kind) != event.Call {
			continue
		}
		if err := dir.Sync(path.Join(stagingDir, kindFolders[kind])); err != nil {
			return err
		}
	}
	if err := dir.Mkdir(path.Dir(to.path)); err != nil {
		return err
	}
	if err := dir.Rename(stagingDir, to.path); err != nil {
		return err
	}
	return dir.Sync(".") // or a crash could bring staging back, as a second name for the run
}

// Close discards what this writer staged and did not commit.
func (w *RunWriter) Close() {
	for _, l := range w.lists {
		if l.segment != nil {
			l.segment.abandon()
		}
	}
	w.vault.onDisk.files.close()       // or a follow would keep files open after they are folded or erased
	_ = w.vault.dir.Remove(stagingDir) // the next run sets aside whatever is left
}

package vault

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// A manifest names this many servers. Calls to any more count under otherServers.
const (
	maxServers   = 1024
	otherServers = "(other servers)"
)

// A RunWriter adds one run. Nothing shows in the vault until Commit.
type RunWriter struct {
	// SetAside lists where unfinished runs were moved to make room.
	SetAside []string

	vault    *Vault
	earlier  []*Run
	count    int64
	horizon  ingest.Time // later calls are misdated
	servers  map[string]*trail.Server
	segments []trail.Segment
	segment  *segmentWriter
}

// NewRun starts the run that follows earlier, the vault's Chain. The caller holds LockWriting.
func (v *Vault) NewRun(earlier []*Run) (*RunWriter, error) {
	w := &RunWriter{vault: v, earlier: earlier, horizon: ingest.TimeOf(time.Now().Add(24 * time.Hour)), servers: map[string]*trail.Server{}}
	unfinished, err := v.Unfinished(earlier)
	if err != nil {
		return nil, err
	}
	for _, name := range append(unfinished, stagingDir) {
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

// Add appends calls, which lie within one block, and their sealed pack of
// events, which had size bytes before compression.
func (w *RunWriter) Add(calls []trail.Call, events []byte, size int) (err error) {
	if len(calls) == 0 || calls[0].Seq != w.count || w.count%trail.BlockCalls+int64(len(calls)) > trail.BlockCalls {
		return errors.New("internal error: calls do not fit their block")
	}
	if w.segment == nil {
		if w.segment, err = newSegmentWriter(w.vault.dir, len(w.segments)); err != nil {
			return err
		}
	}
	for i := range calls {
		server := w.server(calls[i].Record.Server)
		server.Calls++
		if t := calls[i].Record.Time; t.Millis <= w.horizon.Millis {
			server.Span.Add(t)
		}
	}
	if err := w.segment.add(calls, events, size); err != nil {
		return err
	}
	if w.count += int64(len(calls)); w.count%trail.SegmentCalls == 0 {
		return w.finishSegment()
	}
	return nil
}

func (w *RunWriter) server(name string) *trail.Server {
	if server := w.servers[name]; server != nil {
		return server
	}
	if len(w.servers) >= maxServers && name != otherServers {
		return w.server(otherServers)
	}
	server := &trail.Server{Name: strings.Clone(name)}
	w.servers[server.Name] = server
	return server
}

func (w *RunWriter) finishSegment() error {
	if w.segment == nil {
		return nil
	}
	segment, err := w.segment.finish()
	w.segments, w.segment = append(w.segments, segment), nil
	return err
}

// Commit completes the manifest, makes the checkpoint, and moves the run into
// the vault. Every byte is durable before that one rename, so a crash leaves
// the whole run or none of it.
func (w *RunWriter) Commit(manifest trail.Manifest, issuer *seal.PrivateKey) (*Run, error) {
	if err := w.finishSegment(); err != nil {
		return nil, err
	}
	manifest.SettingsHash, manifest.Segments = w.vault.settingsHash, w.segments
	for _, name := range slices.Sorted(maps.Keys(w.servers)) {
		manifest.Servers = append(manifest.Servers, *w.servers[name])
		manifest.Past.Join(w.servers[name].Span)
	}
	manifestText, err := encode(manifest)
	if err != nil {
		return nil, err
	}
	if len(manifestText) > maxListFile {
		return nil, fmt.Errorf("the run's manifest would pass the limit of %d MiB; backfill fewer files at a time", maxListFile>>20)
	}
	statement := trail.Statement{
		Format: trail.Format, Trail: w.vault.Settings.Trail, Number: len(w.earlier) + 1,
		Count: w.count, CallsRoot: manifest.Tree().Root(), ManifestHash: sha256.Sum256(manifestText),
	}
	var span trail.Span
	for _, run := range w.earlier {
		span.Join(run.Manifest.Past)
		statement.Previous = &run.Checkpoint.Root
	}
	statement.SetEarlier(span)
	checkpoint, err := trail.NewCheckpoint(statement, issuer)
	if err != nil {
		return nil, err
	}
	run := &Run{Number: statement.Number, Checkpoint: checkpoint, Manifest: manifest, vault: w.vault}
	return run, w.publish(manifestText, checkpoint)
}

func (w *RunWriter) publish(manifest []byte, checkpoint trail.Checkpoint) error {
	dir := w.vault.dir
	text, err := encode(checkpoint)
	if err != nil {
		return err
	}
	if err := dir.WriteFile(path.Join(stagingDir, manifestFile), manifest); err != nil {
		return err
	}
	if err := dir.WriteFile(path.Join(stagingDir, checkpointFile), text); err != nil {
		return err
	}
	if err := dir.Sync(stagingDir); err != nil {
		return err
	}
	if err := dir.Mkdir(runsDir); err != nil {
		return err
	}
	if err := dir.Rename(stagingDir, runDir(checkpoint.Statement.Number)); err != nil {
		return err
	}
	return dir.Sync(".") // or staging could come back, as a second name for the run
}

// Close discards what this writer staged and did not commit.
func (w *RunWriter) Close() {
	if w.segment != nil {
		w.segment.abandon()
	}
	_ = w.vault.dir.Remove(stagingDir) // the next run sets aside whatever is left
}

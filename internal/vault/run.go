package vault

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// The names of a run's files, beside those of its segments.
const (
	CheckpointFile = "checkpoint.json"
	ManifestFile   = "manifest.json"
	OrderFile      = "order.json"
	TargetsFile    = "targets.jsonl"
)

// A Run is the entries that one checkpoint adds.
type Run struct {
	Number     int
	Checkpoint trail.Checkpoint
	Manifest   trail.Manifest
	Order      *trail.Order // if the run is one

	// Fault says why the checkpoint, the manifest or the order cannot be believed. The Manifest is then empty.
	Fault error

	vault *Vault
}

// Format returns the format that the run is stored in.
func (r *Run) Format() int { return r.Checkpoint.Statement.Format }

// Summary sums up the run.
func (r *Run) Summary() trail.Summary {
	s := trail.Summarise(&r.Checkpoint, &r.Manifest)
	s.First, s.Last = r.Number, r.Number
	return s
}

// IsPruned reports whether the run's entries are gone by a prune order.
func (r *Run) IsPruned() bool { return r.Number <= r.vault.Pruned }

// Holders returns the public keys of those who hold the trail from this run on.
func (r *Run) Holders() []seal.PublicKey { return r.Manifest.Holders() }

func (r *Run) setFault(fault error) { r.Fault, r.Manifest, r.Order = fault, trail.Manifest{}, nil }

// file names one of the run's files in a message, as if the run had a folder of its own.
func (r *Run) file(name string) string { return path.Join(runDir(r.Number), name) }

// Files returns the names of the run's files, but for its rows and packs.
func (r *Run) Files() []string {
	names := []string{CheckpointFile, ManifestFile}
	if r.Order != nil {
		names = append(names, OrderFile, TargetsFile)
	}
	for _, s := range r.Segments() {
		names = append(names, s.file("index.json"))
	}
	return names
}

// Open opens one of the Files, with nothing checked.
func (r *Run) Open(name string) (File, int64, error) {
	file, size, err := r.vault.store.Open(r.Number, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = lostError{r.file(name)}
	}
	return file, size, err
}

func (r *Run) readFile(name string, limit int64) ([]byte, error) {
	file, size, err := r.Open(name)
	if err != nil {
		return nil, err
	}
	text, err := readAll(file, size, limit)
	if err != nil {
		err = fmt.Errorf("%s: %w", r.file(name), err)
	}
	return text, err
}

// read parses the run's checkpoint, and reads the manifest and the order whose hashes it holds.
// checkRoots checks the checkpoint's own root later, since roots are cheaper to compute in batches.
func (r *Run) read(text []byte) error {
	var checkpoint trail.Checkpoint
	if err := json.Unmarshal(text, &checkpoint, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s cannot be read: %w", r.file(CheckpointFile), err)
	}
	if len(checkpoint.Randomness) == 0 {
		return fmt.Errorf("%s has no randomness", r.file(CheckpointFile))
	}
	r.Checkpoint = checkpoint
	statement := checkpoint.Statement
	if !statement.WellFormed() || statement.Trail != r.vault.Settings.Trail || statement.Number != r.Number {
		return fmt.Errorf("%s is checkpoint %d of trail %s in format %d, which does not belong there",
			r.file(CheckpointFile), statement.Number, statement.Trail, statement.Format)
	}
	if err := readHashed(r, ManifestFile, statement.ManifestHash, &r.Manifest); err != nil {
		return err
	}
	for kind := range event.Kind(event.Kinds) {
		count, root := statement.List(kind)
		_, tree := r.Manifest.List(kind)
		if !addsUp(*r.Manifest.Segments(kind), func(s trail.Segment) int64 { return s.Entries }, trail.SegmentEntries, count) || tree.Root() != root {
			return fmt.Errorf("%s does not add up to its checkpoint", r.file(ManifestFile))
		}
	}
	if statement.HasOutline() && statement.OutlineHash != trail.HashOutline(r.Manifest.Outline()) {
		return fmt.Errorf("%s does not give its checkpoint's outline", r.file(ManifestFile))
	}
	if slices.ContainsFunc(r.Manifest.Earlier, func(s trail.Summary) bool { return s.Last != r.Number-1 || s.First < 1 || s.First >= s.Last }) {
		return fmt.Errorf("%s sums up other runs than those before it", r.file(ManifestFile))
	}
	if !r.Manifest.Order {
		return nil
	}
	r.Order = new(trail.Order)
	return readHashed(r, OrderFile, statement.LatestOrder(), r.Order)
}

// readHashed decodes a file of the run, if it has the hash that vouches for it.
func readHashed[T any](r *Run, name string, want event.Hash, into *T) error {
	text, err := r.readFile(name, maxListFile)
	if err != nil {
		return err
	}
	if trail.HashFile(r.Format(), text) != want {
		return fmt.Errorf("%s was edited", r.file(name))
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s cannot be read: %w", r.file(name), err)
	}
	return nil
}

// addsUp reports whether parts, each full but for the last, hold total entries.
func addsUp[T any](parts []T, entries func(T) int64, full, total int64) bool {
	for _, part := range parts {
		if total <= 0 || entries(part) != min(full, total) {
			return false
		}
		total -= entries(part)
	}
	return total == 0
}

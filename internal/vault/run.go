package vault

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/seal"
)

const (
	checkpointFile = "checkpoint.json"
	manifestFile   = "manifest.json"
)

// A Run is what one backfill added.
type Run struct {
	Number     int
	Checkpoint trail.Checkpoint
	Manifest   trail.Manifest

	// Fault says why the checkpoint or the manifest cannot be believed. The
	// Manifest is then empty.
	Fault error

	vault *Vault
}

func runDir(number int) string { return fmt.Sprintf("%s/%06d", runsDir, number) }

// Runs returns the runs that have a checkpoint file, in order, each checked
// against its own hashes. The links between them are for Breaks to check.
func (v *Vault) Runs() ([]*Run, error) {
	numbers, err := v.runFolders()
	if err != nil {
		return nil, err
	}
	var runs, sound []*Run
	var checkpoints []trail.Checkpoint
	for _, number := range numbers {
		run := &Run{Number: number, vault: v}
		text, err := v.dir.ReadFile(run.file(checkpointFile), maxSmallFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = run.read(text)
		}
		if Unavailable(err) {
			return nil, fmt.Errorf("%s: %w", v.Path(), err)
		}
		if runs = append(runs, run); err != nil {
			run.distrust(err)
		} else {
			sound, checkpoints = append(sound, run), append(checkpoints, run.Checkpoint)
		}
	}
	roots, err := trail.Recompute(checkpoints...)
	for i, root := range roots {
		if root != sound[i].Checkpoint.Root {
			sound[i].distrust(fmt.Errorf("%s was edited: its statement does not give its root", sound[i].file(checkpointFile)))
		}
	}
	return runs, err
}

func (r *Run) distrust(fault error) { r.Fault, r.Manifest = fault, trail.Manifest{} }

func (v *Vault) runFolders() ([]int, error) {
	entries, err := v.dir.List(runsDir)
	var numbers []int
	for _, entry := range entries {
		n, err := strconv.ParseInt(entry.Name(), 10, 31)
		if err == nil && n > 0 && entry.IsDir() && entry.Name() == path.Base(runDir(int(n))) {
			numbers = append(numbers, int(n))
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// OpensWith reports whether one of the keys is the holder's that the run names.
func (r *Run) OpensWith(keys []seal.PrivateKey) bool {
	return slices.ContainsFunc(keys, func(key seal.PrivateKey) bool { return key.Public() == r.Manifest.Holder })
}

func (r *Run) file(name string) string { return path.Join(runDir(r.Number), name) }

func (r *Run) read(text []byte) error {
	var checkpoint trail.Checkpoint
	if err := json.Unmarshal(text, &checkpoint, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s cannot be read: %w", r.file(checkpointFile), err)
	}
	if len(checkpoint.Randomness) == 0 {
		return fmt.Errorf("%s has no randomness", r.file(checkpointFile))
	}
	r.Checkpoint = checkpoint
	statement := checkpoint.Statement
	if statement.Format != trail.Format || statement.Trail != r.vault.Settings.Trail || statement.Number != r.Number {
		return fmt.Errorf("%s is checkpoint %d of trail %s in format %d, which does not belong there",
			r.file(checkpointFile), statement.Number, statement.Trail, statement.Format)
	}
	if err := readHashed(r, manifestFile, statement.ManifestHash, &r.Manifest); err != nil {
		return err
	}
	if !tiles(r.Manifest.Segments, func(s trail.Segment) int64 { return s.Calls }, trail.SegmentCalls, statement.Count) ||
		r.Manifest.Tree().Root() != statement.CallsRoot {
		return fmt.Errorf("%s does not add up to its checkpoint", r.file(manifestFile))
	}
	return nil
}

// readHashed decodes a file of the run, if it has the hash that vouches for it.
func readHashed[T any](r *Run, name string, want ingest.Hash, into *T) error {
	name = r.file(name)
	text, err := r.vault.dir.ReadFile(name, maxListFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is lost", name)
	case err != nil:
		return err
	case sha256.Sum256(text) != want:
		return fmt.Errorf("%s was edited", name)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return nil
}

// tiles reports whether parts, each full but for the last, hold total calls.
func tiles[T any](parts []T, calls func(T) int64, full, total int64) bool {
	for _, part := range parts {
		if total <= 0 || calls(part) != min(full, total) {
			return false
		}
		total -= calls(part)
	}
	return total == 0
}

// Unavailable reports whether err is the system's refusal or failure to read a
// file. That says nothing of the file's content, so it is no damage.
func Unavailable(err error) bool {
	var failure *fs.PathError
	return errors.As(err, &failure) && !errors.Is(err, fs.ErrNotExist)
}

// Strangers returns the Parquet files in the run's folder that its manifest does
// not list. They are no evidence, but a query on the vault would read them.
func (r *Run) Strangers() (names []string, err error) {
	entries, err := r.vault.dir.List(runDir(r.Number))
	for _, entry := range entries {
		name := entry.Name()
		number, _ := strconv.Atoi(strings.TrimSuffix(name, ".parquet"))
		listed := 0 < number && number <= len(r.Manifest.Segments) && name == segmentFile(number-1, "parquet")
		if !listed && path.Ext(name) == ".parquet" && name[0] != '.' {
			names = append(names, r.file(name))
		}
	}
	return names, err
}

// Unfinished returns the folders of runs, after the given ones, that have no checkpoint.
func (v *Vault) Unfinished(runs []*Run) (names []string, err error) {
	numbers, err := v.runFolders()
	for _, number := range numbers {
		_, absent := v.dir.Lstat(path.Join(runDir(number), checkpointFile))
		if absent != nil && (len(runs) == 0 || number > runs[len(runs)-1].Number) {
			names = append(names, runDir(number))
		}
	}
	return names, err
}

// A Link is a fault in what joins a run to the runs before it, or to the settings.
type Link struct {
	Run  *Run
	Lost bool // the runs just before it are gone
	Err  error
}

// Breaks returns the faulty links among runs.
func (v *Vault) Breaks(runs []*Run) (links []Link) {
	before := &Run{}
	var earlier trail.Span
	whole, settingsSeen := true, false
	for _, run := range runs {
		statement := run.Checkpoint.Statement
		switch first, last := before.Number+1, run.Number-1; {
		case first == last:
			links = append(links, Link{run, true, fmt.Errorf("checkpoint %d is lost from the vault", first)})
		case first < last:
			links = append(links, Link{run, true, fmt.Errorf("checkpoints %d to %d are lost from the vault", first, last)})
		case run.Fault != nil || before.Fault != nil:
		case run.Number > 1 && (statement.Previous == nil || *statement.Previous != before.Checkpoint.Root):
			links = append(links, Link{run, false, fmt.Errorf("checkpoint %d does not follow from checkpoint %d", run.Number, before.Number)})
		case whole && statement.Earlier() != earlier:
			links = append(links, Link{run, false, fmt.Errorf("checkpoint %d misstates the span of the runs before it", run.Number)})
		}
		if run.Fault == nil && run.Manifest.SettingsHash != v.settingsHash && !settingsSeen {
			settingsSeen = true
			links = append(links, Link{run, false, fmt.Errorf(
				"%s, which names the holder key and the registry, is not the one that checkpoint %d vouches for", settingsFile, run.Number)})
		}
		whole = whole && run.Fault == nil && len(links) == 0
		earlier.Join(run.Manifest.Past)
		before = run
	}
	return links
}

// Chain returns the runs, numbered from 1 with no gap, or an error that wraps ErrDamaged.
func (v *Vault) Chain() ([]*Run, error) {
	runs, err := v.Runs()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		err = cmp.Or(err, run.Fault)
	}
	for _, link := range v.Breaks(runs) {
		err = cmp.Or(err, link.Err)
	}
	if err != nil {
		return nil, damaged(fmt.Errorf("%s: %w", v.Path(), err))
	}
	return runs, nil
}

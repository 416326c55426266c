package vault

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"trailctl/internal/event"
	"trailctl/internal/trail"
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

// Format returns the format that the run is stored in.
func (r *Run) Format() int { return r.Checkpoint.Statement.Format }

// Refresh reads the runs that were added after the last of Runs.
func (v *Vault) Refresh() error {
	numbers, err := v.runFolders()
	if err != nil {
		return err
	}
	var runs, sound []*Run
	var checkpoints []trail.Checkpoint
	for _, number := range numbers {
		if number <= v.Last() {
			continue
		}
		run := &Run{Number: number, vault: v}
		text, err := readFile(v.store, run.file(checkpointFile), maxSmallFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = run.read(text)
		}
		if Unavailable(err) {
			return fmt.Errorf("%s: %w", v.Name(), err)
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
	v.Runs = append(v.Runs, runs...)
	return err
}

// Last returns the number of the last run, or 0.
func (v *Vault) Last() int {
	if len(v.Runs) == 0 {
		return 0
	}
	return v.Runs[len(v.Runs)-1].Number
}

func (r *Run) distrust(fault error) { r.Fault, r.Manifest = fault, trail.Manifest{} }

func (v *Vault) runFolders() ([]int, error) {
	items, err := v.store.List(runsDir)
	var numbers []int
	for _, item := range items {
		n, err := strconv.ParseInt(item.Name, 10, 31)
		if err == nil && n > 0 && item.IsFolder && item.Name == path.Base(runDir(int(n))) {
			numbers = append(numbers, int(n))
		}
	}
	slices.Sort(numbers)
	return numbers, err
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
	if !statement.WellFormed() || statement.Trail != r.vault.Settings.Trail || statement.Number != r.Number {
		return fmt.Errorf("%s is checkpoint %d of trail %s in format %d, which does not belong there",
			r.file(checkpointFile), statement.Number, statement.Trail, statement.Format)
	}
	if err := readHashed(r, r.file(manifestFile), statement.ManifestHash, &r.Manifest); err != nil {
		return err
	}
	for kind := range event.Kind(event.Kinds) {
		count, root := statement.List(kind)
		_, tree := r.Manifest.List(kind)
		if !tiles(*r.Manifest.Segments(kind), func(s trail.Segment) int64 { return s.Entries }, trail.SegmentEntries, count) || tree.Root() != root {
			return fmt.Errorf("%s does not add up to its checkpoint", r.file(manifestFile))
		}
	}
	return nil
}

// readHashed decodes a file of the run, if it has the hash that vouches for it.
func readHashed[T any](r *Run, name string, want event.Hash, into *T) error {
	text, err := readFile(r.vault.store, name, maxListFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is lost", name)
	case err != nil:
		return err
	case trail.HashFile(r.Format(), text) != want:
		return fmt.Errorf("%s was edited", name)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s cannot be read: %w", name, err)
	}
	return nil
}

// tiles reports whether parts, each full but for the last, hold total entries.
func tiles[T any](parts []T, entries func(T) int64, full, total int64) bool {
	for _, part := range parts {
		if total <= 0 || entries(part) != min(full, total) {
			return false
		}
		total -= entries(part)
	}
	return total == 0
}

// Unavailable reports whether err is the system's refusal or failure to read a
// file. That says nothing of the file's content, so it is no damage.
func Unavailable(err error) bool {
	var failure *fs.PathError
	return errors.As(err, &failure) && !errors.Is(err, fs.ErrNotExist)
}

// Damaged wraps an error from reading the run's files in ErrDamaged, unless the system is at fault.
func (r *Run) Damaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		return err
	}
	if Unavailable(err) {
		return fmt.Errorf("%s: %w", r.vault.Name(), err)
	}
	return &Damage{r.vault.Name(), err}
}

// Unfinished returns the folders of runs, after the last, that have no checkpoint.
func (v *Vault) Unfinished() (names []string, err error) {
	numbers, err := v.runFolders()
	for _, number := range numbers {
		if number <= v.Last() {
			continue
		}
		if file, _, absent := v.store.Open(path.Join(runDir(number), checkpointFile)); absent != nil {
			names = append(names, runDir(number))
		} else {
			file.Close()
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

// Breaks returns the faulty links among the runs.
func (v *Vault) Breaks() (links []Link) {
	before := &Run{}
	var earlier event.Span
	whole, settingsSeen := true, false
	settings := map[int]event.Hash{} // by format
	for _, run := range v.Runs {
		statement := run.Checkpoint.Statement
		switch first, last := before.Number+1, run.Number-1; {
		case first == last:
			links = append(links, Link{run, true, fmt.Errorf("checkpoint %d is lost from the vault", first)})
		case first < last:
			links = append(links, Link{run, true, fmt.Errorf("checkpoints %d to %d are lost from the vault", first, last)})
		case run.Fault != nil || before.Fault != nil:
		case run.Number > 1 && (statement.Previous == nil || *statement.Previous != before.Checkpoint.Root):
			links = append(links, Link{run, false, fmt.Errorf("checkpoint %d does not follow from checkpoint %d", run.Number, before.Number)})
		case run.Format() < before.Format():
			links = append(links, Link{run, false, fmt.Errorf("checkpoint %d is in an older format than the one before it", run.Number)})
		case whole && statement.Earlier() != earlier:
			links = append(links, Link{run, false, fmt.Errorf("checkpoint %d misstates the span of the runs before it", run.Number)})
		}
		if _, known := settings[run.Format()]; !known {
			settings[run.Format()] = trail.HashFile(run.Format(), v.settingsText)
		}
		if run.Fault == nil && run.Manifest.SettingsHash != settings[run.Format()] && !settingsSeen {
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

// CheckChain returns an error that wraps ErrDamaged unless the runs are sound, and numbered from 1 with no gap.
func (v *Vault) CheckChain() (err error) {
	for _, run := range v.Runs {
		err = cmp.Or(err, run.Fault)
	}
	for _, link := range v.Breaks() {
		err = cmp.Or(err, link.Err)
	}
	if err != nil {
		return &Damage{v.Name(), err}
	}
	return nil
}

// CheckPresent is CheckChain that also looks for every run's files. It reads no entry.
func (v *Vault) CheckPresent() error {
	if err := v.CheckChain(); err != nil {
		return err
	}
	for _, run := range v.Runs {
		for _, segment := range run.Segments() {
			if err := segment.CheckPresent(); err != nil {
				return run.Damaged(err)
			}
		}
	}
	return nil
}

package vault

import (
	"cmp"
	"context"
	"errors"
)

// Fold moves the journal's runs into runs/, where consecutive small ones share a folder.
// Other processes can add runs and read meanwhile.
func (v *Folder) Fold(ctx context.Context) error {
	journal, err := v.onDisk.list(journalDir)
	if len(journal) == 0 {
		return err
	}
	unlock, err := v.lockCopying(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	journal, err = v.onDisk.list(journalDir) // another process may have folded it while this one waited
	if err := cmp.Or(err, v.Refresh()); err != nil {
		return err
	}
	var group []*Run
	for _, folder := range journal {
		run, readErr := v.Run(folder.First)
		switch {
		case readErr != nil:
			return readErr
		case run == nil:
		case v.onDisk.folderOf(run.Number) != folder: // an interrupted fold copied it, and did not remove it
			err = cmp.Or(err, v.dir.Remove(folder.path))
		case len(group) > 0 && (run.Number != group[len(group)-1].Number+1 || !CanShare(group[0], run)):
			err = cmp.Or(err, v.foldGroup(group))
			group = []*Run{run}
		default:
			group = append(group, run)
		}
	}
	return cmp.Or(err, v.foldGroup(group), v.Refresh())
}

func (v *Folder) foldGroup(runs []*Run) error {
	if len(runs) < 2 {
		return v.moveFromJournal(runs)
	}
	err := v.Take(runs)
	v.onDisk.files.close()
	if errors.Is(err, ErrDamaged) { // a damaged run is evidence, so it is kept as it is
		return v.moveFromJournal(runs)
	} else if err != nil {
		return err
	}
	for _, run := range runs {
		err = cmp.Or(err, v.dir.Remove(ownFolder(journalDir, run.Number).path))
	}
	return err
}

// moveFromJournal moves each run's own folder into runs/.
func (v *Folder) moveFromJournal(runs []*Run) error {
	for _, run := range runs {
		if err := cmp.Or(v.dir.Mkdir(runsDir), v.dir.Rename(ownFolder(journalDir, run.Number).path, runDir(run.Number))); err != nil {
			return err
		}
	}
	return nil
}

package vault

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"io"
	"path"
	"slices"
)

// Prune removes the entries of the runs up to and including through. It can be interrupted
// and repeated. A shared folder is emptied only when all of its runs are pruned.
func (v *Folder) Prune(ctx context.Context, through int) error {
	unlock, err := v.lockCopying(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := v.Refresh(); err != nil {
		return err
	}
	if through > v.Pruned {
		text, _ := json.Marshal(through)
		if err := v.dir.Replace(prunedFile, text); err != nil {
			return err
		}
		v.Pruned = through
	}
	// Folders are emptied in order, so none before an empty one has anything left.
	folders := slices.DeleteFunc(slices.Clone(v.onDisk.runFolders()), func(folder runFolder) bool { return folder.Last > v.Pruned })
	from := len(folders)
	for from > 0 && !v.isEmptied(folders[from-1]) {
		from--
	}
	v.onDisk.files.close()
	for _, folder := range folders[from:] {
		if err := cmp.Or(ctx.Err(), v.empty(folder)); err != nil {
			return err
		}
	}
	return v.dir.Remove(copyingDir)
}

// emptiedFile marks a folder whose entries are gone.
const emptiedFile = "pruned"

func (v *Folder) isEmptied(folder runFolder) bool {
	_, err := v.dir.Lstat(path.Join(folder.path, emptiedFile))
	return err == nil
}

// staysWhenPruned reports whether a file of a run is part of its statement or of its order, or is the archive that holds those.
func staysWhenPruned(name string) bool {
	return slices.Contains([]string{CheckpointFile, ManifestFile, OrderFile, TargetsFile, PacksFile, archiveFile}, path.Base(name))
}

func (v *Folder) empty(folder runFolder) error {
	entries, err := v.dir.List(folder.path)
	for _, entry := range entries {
		if !staysWhenPruned(entry.Name()) {
			err = cmp.Or(err, v.dir.Remove(path.Join(folder.path, entry.Name())))
		}
	}
	if err == nil && folder.isShared() {
		err = v.rewriteArchive(folder, func(name string, from *io.SectionReader) io.Reader {
			if staysWhenPruned(name) {
				return from
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	if err := v.dir.Sync(folder.path); err != nil {
		return err
	}
	return v.dir.WriteFile(path.Join(folder.path, emptiedFile), nil)
}

package vault

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

func memberName(run int, name string) string { return fmt.Sprintf("%06d/%s", run, name) }

// An archive is the table of contents of a shared folder's runs.zip.
type archive struct {
	path    string
	info    fs.FileInfo
	members map[string]*zip.File
	file    *os.File // opened anew for each member, while the table of contents is kept
}

func (a *archive) ReadAt(p []byte, offset int64) (int, error) { return a.file.ReadAt(p, offset) }

func (f *folderStore) openArchived(folder runFolder, name string) (found section, err error) {
	file, size, err := f.dir.Read(path.Join(folder.path, archiveFile))
	if err != nil {
		return found, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	a, err := f.archiveIn(file, folder, size)
	if err == nil && a.members[name] == nil {
		err = fs.ErrNotExist
	}
	var offset int64
	if err == nil {
		offset, err = a.members[name].DataOffset()
	}
	if err != nil {
		file.Close()
		return found, fmt.Errorf("%s/%s: %w", folder.path, archiveFile, err)
	}
	return section{io.NewSectionReader(file, offset, int64(min(a.members[name].CompressedSize64, uint64(size)))), file}, nil
}

// archiveIn returns the table of contents of an open archive, which it parses only if the file has changed.
func (f *folderStore) archiveIn(file *os.File, folder runFolder, size int64) (*archive, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	for _, a := range f.archives {
		if a.path == folder.path && a.info.Size() == size && a.info.ModTime().Equal(info.ModTime()) {
			a.file = file
			return a, nil
		}
	}
	a := &archive{folder.path, info, map[string]*zip.File{}, file}
	reader, err := zip.NewReader(a, size)
	if err != nil {
		return nil, err
	}
	for _, member := range reader.File {
		a.members[member.Name] = member
	}
	f.archives = append(f.archives[max(0, len(f.archives)-keptOpen+1):], a)
	return a, nil
}

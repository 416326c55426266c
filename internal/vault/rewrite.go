package vault

import (
	"archive/zip"
	"bufio"
	"cmp"
	"io"
	"path"
)

// replace durably gives a file new content, all or nothing.
func (v *Folder) replace(name string, fill func(io.Writer) error) error {
	temporary := path.Join(copyingDir, "file")
	if err := cmp.Or(v.dir.Remove(copyingDir), v.dir.Mkdir(copyingDir)); err != nil {
		return err
	}
	file, err := v.dir.Create(temporary)
	if err != nil {
		return err
	}
	defer file.Abandon()
	buffer := bufio.NewWriterSize(file, 256<<10)
	if err := cmp.Or(fill(buffer), buffer.Flush(), file.Finish()); err != nil {
		return cmp.Or(err, v.dir.Remove(copyingDir))
	}
	return v.dir.Rename(temporary, name)
}

// rewriteArchive writes a shared folder's archive anew.
// Content returns a member's new content, or nil to leave it out.
func (v *Folder) rewriteArchive(folder runFolder, content func(name string, from *io.SectionReader) io.Reader) error {
	return v.replace(path.Join(folder.path, archiveFile), func(to io.Writer) error {
		file, size, err := v.dir.Read(path.Join(folder.path, archiveFile))
		if err != nil {
			return err
		}
		defer file.Close()
		old, err := zip.NewReader(file, size)
		if err != nil {
			return err
		}
		w := zip.NewWriter(to)
		for _, member := range old.File {
			offset, err := member.DataOffset()
			if err != nil {
				return err
			}
			from := content(member.Name, io.NewSectionReader(file, offset, int64(member.CompressedSize64)))
			if from == nil {
				continue
			}
			stored, err := w.CreateHeader(&zip.FileHeader{Name: member.Name, Method: zip.Store})
			if err != nil {
				return err
			}
			if _, err := io.Copy(stored, from); err != nil {
				return err
			}
		}
		return w.Close()
	})
}

package ingest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// An Input is a log to read.
type Input struct {
	Name string // the file's path, or "-" for standard input
	Size int64  // in bytes, or -1 if unknown

	// Reader, if set, is read in place of the named file. Read does not close it.
	Reader io.Reader

	// Alternatives are other options to place each event by. An event's first Readings are theirs, in order.
	Alternatives []Options

	// Formers asks for the hashes of the texts that each event was taken out of, in Event.Formers.
	// Options that drop fields or add envelopes always give them.
	Formers bool

	// Content, if set, is given the input as it is read, decompressed and in UTF-8.
	Content io.Writer

	// Finished says to take a last line as it is, even in a file that has just changed.
	Finished bool

	// Tail, if set, says that Reader gives the rest of a log that is being followed.
	Tail *Tail

	// Progress, if set, is told how many of the Size bytes have been read. It is
	// called by the goroutine that called Read.
	Progress func(bytesRead int64)
}

// A Prefix identifies the start of an input's content, once decompressed and in UTF-8.
type Prefix struct {
	Bytes  int64 `json:"bytes"`
	SHA256 Hash  `json:"sha256"`
}

// Expand turns the names of files and folders, and "-", into inputs. A folder
// gives every file below it in sorted order, apart from hidden ones. A file that
// is named twice is read once.
func Expand(names []string) ([]Input, error) {
	var inputs []Input
	for _, name := range names {
		if name == "-" {
			inputs = append(inputs, Input{Name: name, Size: -1})
			continue
		}
		found, err := expand(name, nil)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("cannot read %s: %w; check the name and its permissions", failure.Path, failure.Err)
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("the folder %s holds no files; name a log or a folder of logs", name)
		}
		inputs = append(inputs, found...)
	}
	return firstOfEach(inputs, func(in Input) string { return filepath.Clean(in.Name) }), nil
}

// expand follows links, but not back into one of the folders above, which it is already in.
func expand(name string, above []fs.FileInfo) (inputs []Input, err error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		return []Input{{Name: name, Size: info.Size()}}, file.Close()
	case !info.IsDir() && above == nil: // a pipe
		return []Input{{Name: name, Size: -1}}, nil
	case !info.IsDir() || slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		return nil, nil
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Name()[0] == '.' {
			continue
		}
		found, err := expand(filepath.Join(name, entry.Name()), append(above, info))
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, found...)
	}
	return inputs, nil
}

package vault

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Segment is one Parquet file of a run, with its index and its sealed events.
type Segment struct {
	*trail.Segment
	Run    *Run
	Kind   event.Kind
	Number int // in its list, from 0
}

// Only calls lie in a run's own folder, so that a query on it gives one row a call.
var kindFolders = [event.Kinds]string{event.Other: "events", event.SecondVersion: "versions"}

func segmentFile(kind event.Kind, number int, extension string) string {
	return path.Join(kindFolders[kind], fmt.Sprintf("%04d.%s", number+1, extension))
}

// Segments returns the run's segments: those of calls, then of other events, then of second versions.
func (r *Run) Segments() (all []*Segment) {
	for kind := range event.Kind(event.Kinds) {
		list := *r.Manifest.Segments(kind)
		for i := range list {
			all = append(all, &Segment{&list[i], r, kind, i})
		}
	}
	return all
}

func (s *Segment) file(extension string) string {
	return s.Run.file(segmentFile(s.Kind, s.Number, extension))
}

// Name returns the path of the segment's Parquet file within the vault.
func (s *Segment) Name() string { return s.file("parquet") }

// First returns the Seq of the segment's first entry.
func (s *Segment) First() int64 { return int64(s.Number) * trail.SegmentEntries }

// Blocks reads the segment's index, and checks it against the manifest.
func (s *Segment) Blocks() ([]*Block, error) {
	var index trail.Index
	if err := readHashed(s.Run, s.file("index.json"), s.IndexHash, &index); err != nil {
		return nil, err
	}
	sound := tiles(index.Blocks, func(b trail.Block) int64 { return b.Entries }, trail.BlockEntries, s.Entries)
	blocks, tree, offset := make([]*Block, len(index.Blocks)), index.Tree(), int64(0)
	for i, block := range index.Blocks {
		blocks[i] = &Block{Block: block, Segment: s, Number: i, above: tree, offset: offset}
		left := int(block.Entries)
		for _, pack := range block.Packs {
			sound = sound && 0 < pack.Entries && pack.Entries <= left && 0 < pack.Bytes && pack.Bytes <= trail.MaxPackBytes
			left, offset = left-pack.Entries, offset+pack.Bytes
		}
		sound = sound && left == 0
	}
	if !sound || tree.Root() != s.Root {
		return nil, fmt.Errorf("%s does not add up to its manifest", s.file("index.json"))
	}
	return blocks, nil
}

// CheckPresent finds a file of the segment that is lost or cut short. It reads only a few bytes.
func (s *Segment) CheckPresent() error {
	for _, extension := range []string{"parquet", "index.json", "events"} {
		name := s.file(extension)
		file, size, err := s.Run.vault.store.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is lost", name)
		} else if err != nil {
			return err
		}
		whole := size > 0 && (extension != "events" || size >= s.PackBytes)
		if extension == "parquet" {
			var magic [4]byte
			_, err = file.ReadAt(magic[:], max(0, size-int64(len(magic))))
			whole = string(magic[:]) == "PAR1"
		}
		if file.Close(); Unavailable(err) {
			return err
		} else if !whole {
			return fmt.Errorf("%s is cut short", name)
		}
	}
	return nil
}

// CheckNothingAdded finds anything in the segment's files beyond its blocks, of which last is the last.
func (s *Segment) CheckNothingAdded(last *Block) error {
	rows, err := s.Run.vault.files.open(s.Run.vault.store, s.Name())
	if err != nil {
		return err
	}
	defer rows.release()
	if n := rows.count(); n != s.Entries {
		return fmt.Errorf("%s has %d rows, and its checkpoint vouches for %d", s.Name(), n, s.Entries)
	}
	if !s.SHA256.IsZero() {
		sum := sha256.New()
		if _, err := io.Copy(sum, io.NewSectionReader(rows.file, 0, rows.size)); err != nil {
			return err
		}
		if event.Hash(sum.Sum(nil)) != s.SHA256 {
			return fmt.Errorf("%s is not the file that its checkpoint vouches for", s.Name())
		}
	}
	file, size, err := s.Run.vault.store.Open(s.file("events"))
	if err != nil {
		return err
	}
	defer file.Close()
	if size != last.packOffset(len(last.Packs)) {
		return fmt.Errorf("%s has more than the sealed events that its checkpoint vouches for", s.file("events"))
	}
	return nil
}

// Strangers returns the Parquet files in the run's folders that its manifest does
// not list. They are no evidence, but a query on the vault would read them.
func (r *Run) Strangers() (names []string, err error) {
	for kind := range event.Kind(event.Kinds) {
		items, err := r.vault.store.List(r.file(kindFolders[kind]))
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			name := path.Join(kindFolders[kind], item.Name)
			number, _ := strconv.Atoi(strings.TrimSuffix(item.Name, ".parquet"))
			listed := 0 < number && number <= len(*r.Manifest.Segments(kind)) && name == segmentFile(kind, number-1, "parquet")
			if !listed && path.Ext(name) == ".parquet" && item.Name[0] != '.' {
				names = append(names, r.file(name))
			}
		}
	}
	return names, nil
}

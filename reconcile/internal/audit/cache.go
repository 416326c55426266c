package audit

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"trailctl/commit"
	"trailctl/internal/disk"
	"trailctl/internal/trail"
)

// A Cache is what a registry has confirmed of a trail: consecutive checkpoints, by the
// root of the last. It is trusted, because it lies on the auditor's machine.
type Cache struct {
	Registry string      `json:"registry"`
	Trail    trail.ID    `json:"trail"`
	First    int         `json:"first"`
	Root     commit.Hash `json:"lastRoot"`

	// Times has when each was registered, in Unix milliseconds.
	Times []int64 `json:"registeredAt"`

	path string
}

// ReadCache reads a cache. A missing file is an empty one.
func ReadCache(path string) (*Cache, error) {
	c := &Cache{path: path}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, c, json.RejectUnknownMembers(true)); err != nil || c.Trail == "" {
		return nil, fmt.Errorf("%s is no cache of checkpoints; name a new file", path)
	}
	return c, nil
}

func (c *Cache) last() int { return c.First + len(c.Times) - 1 }

// at returns when a checkpoint was registered, if the cache has it.
func (c *Cache) at(number int) (time.Time, bool) {
	if c == nil || number < c.First || number > c.last() {
		return time.Time{}, false
	}
	return time.UnixMilli(c.Times[number-c.First]).UTC(), true
}

// update stores the latest consecutive runs that were confirmed. It keeps the
// earlier checkpoints that it has, if the cache was believed and there is no gap.
func (c *Cache) update(runs []*Run, believed bool) error {
	for len(runs) > 0 && !runs[len(runs)-1].isConfirmed() {
		runs = runs[:len(runs)-1]
	}
	from := len(runs)
	for from > 0 && runs[from-1].isConfirmed() && (from == len(runs) || runs[from-1].Run.Number == runs[from].Run.Number-1) {
		from--
	}
	runs = runs[from:]
	if len(runs) == 0 || believed && runs[len(runs)-1].Run.Number < c.last() {
		return nil
	}
	first := runs[0].Run.Number
	if believed && c.First <= first && first <= c.last()+1 {
		c.Times = c.Times[:first-c.First]
	} else {
		c.First, c.Times = first, nil
	}
	for _, r := range runs {
		c.Times = append(c.Times, r.Entry.RegisteredAt.UnixMilli())
		c.Root = r.Checkpoint.Root
	}
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	folder, err := disk.Open(filepath.Dir(c.path))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Replace(filepath.Base(c.path), text)
}

func (r *Run) isConfirmed() bool { return r.asked && r.State == Confirmed }

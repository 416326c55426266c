package replica

import (
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// groupRuns keeps listings short. Only tests change it.
var groupRuns = 1000

const (
	maxNumber = 999_999_999

	// The largest objects that are read. A pack's size is in its index.
	maxRunBytes    = 128 << 20
	maxRowsBytes   = 96 << 20
	maxTargetBytes = 2 << 30
)

// targetsLimit allows each target thrice its usual size.
func targetsLimit(order *trail.Order) int64 {
	return min(1<<20+min(order.Terms.Count, maxTargetBytes)<<10, maxTargetBytes)
}

// A layout names one trail's objects. It is the start of all their keys.
type layout string

// layoutOf puts a trail in a folder of its own, unless the address names that folder.
func layoutOf(address string, id trail.ID) layout {
	if lastName(address) == string(id) {
		return ""
	}
	return layout(id + "/")
}

func lastName(address string) string { return path.Base(filepath.ToSlash(address)) }

func (l layout) groups() string { return string(l) + vault.ReplicaRuns + "/" }

func (l layout) group(number int) string { return fmt.Sprintf("%s%03d/", l.groups(), number) }

func (l layout) run(number int, root commit.Hash) string {
	return fmt.Sprintf("%s%06d-%x.tar", l.group(number/groupRuns), number, root[:])
}

// parseRun is the inverse of run.
func (l layout) parseRun(key string) (number int, root commit.Hash, ok bool) {
	digits, rest, _ := strings.Cut(path.Base(key), "-")
	number, _ = strconv.Atoi(digits)
	root, err := commit.ParseHash("0x" + strings.TrimSuffix(rest, ".tar"))
	return number, root, err == nil && number > 0 && key == l.run(number, root)
}

func (l layout) entries(run int) string {
	return fmt.Sprintf("%sentries/%03d/%06d/", l, run/groupRuns, run)
}

func (l layout) rows(b *vault.Block, erasures int) string {
	return fmt.Sprintf("%s%x.%d.parquet", l.entries(b.Run().Number), b.Root[:], erasures)
}

func (l layout) pack(b *vault.Block, sum event.Hash) string {
	return fmt.Sprintf("%s%x.pack", l.entries(b.Run().Number), sum[:])
}

func (l layout) targets(order *trail.Order) string {
	return fmt.Sprintf("%stargets/%x.jsonl", l, order.Terms.Targets[:])
}

func (l layout) prunedMarks() string { return string(l) + "pruned/" }

func (l layout) pruned(through int) string { return fmt.Sprintf("%s%06d", l.prunedMarks(), through) }

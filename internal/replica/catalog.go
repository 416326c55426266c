package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/vault"
)

// This file decides which of a replica's objects are the trail's runs.

const (
	maxListed = 20       // versions a run, over a group; past that, the registry names each key
	maxRivals = 16       // roots for one number that are read with no registry to choose
	keptBytes = 64 << 20 // of run objects
)

// A catalog is what is known of the runs' objects.
type catalog struct {
	groups  []int          // that have any object, in order
	listed  map[int]*group // the last few that were listed
	head    int
	growing bool // the runs after the registry's last are looked for too

	passedOver bool // some object could be the run after the head

	chosen map[int]commit.Hash // by the registry, or by their link to the run before
	kept   map[int]*runObject
	bytes  int
	streak streak
}

type group struct {
	claims  map[int]claims
	crowded bool // so claims is not complete
}

// claims has the versions that claim one number, by their root, the oldest first.
type claims map[commit.Hash][]version

var errRivals = errors.New("several runs claim this number, and only the registry can say which is true; name it with --registry")

// numbersIn returns the numbers that name the keys or folders in a folder, in order.
func (s *store) numbersIn(folder string, most int) (numbers []int, err error) {
	found := map[int]bool{}
	for v, err := range s.bucket.list(s.ctx, folder) {
		if err != nil {
			return nil, unavailable("list", folder, err)
		}
		if n, err := strconv.Atoi(path.Base(v.key)); err == nil && 0 <= n && n <= most {
			found[n] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}

func (s *store) group(number int) (*group, error) {
	if g := s.listed[number]; g != nil {
		return g, nil
	}
	g, count := &group{claims: map[int]claims{}}, 0
	for v, err := range s.bucket.list(s.ctx, s.keys.group(number)) {
		if err != nil {
			return nil, unavailable("list", s.keys.group(number), err)
		}
		if count++; count > maxListed*groupRuns {
			g.crowded = true
			break
		}
		if n, root, ok := s.keys.parseRun(v.key); ok {
			if g.claims[n] == nil {
				g.claims[n] = claims{}
			}
			g.claims[n][root] = withOlder(g.claims[n][root], v)
		}
	}
	if len(s.listed) >= 16 {
		clear(s.listed)
	}
	s.listed[number] = g
	return g, nil
}

// present counts a whole group as there. A run that it lacks shows as lost when it is read.
func (s *store) present() (ranges []vault.Range) {
	for _, g := range s.groups {
		r := vault.Range{First: max(1, g*groupRuns), Last: min(s.head, (g+1)*groupRuns-1)}
		if last := len(ranges) - 1; r.First > r.Last {
			break
		} else if last >= 0 && ranges[last].Last+1 == r.First {
			ranges[last].Last = r.Last
		} else {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// registered returns the root that the registry has under a number.
func (s *store) registered(number int) (root commit.Hash, found bool, err error) {
	docHash, _ := s.trust.Trail.Locate(number)
	entry, err := s.trust.Registry.Lookup(s.ctx, docHash)
	if errors.Is(err, lemma.ErrNotFound) {
		return root, false, nil
	} else if err != nil {
		return root, false, unavailable("ask the registry for", fmt.Sprint("checkpoint ", number), err)
	}
	return entry.Root, true, nil
}

// run returns the object of a run, or nil. It asks the registry only if there is a choice.
func (s *store) run(number int) (*runObject, error) {
	if run := s.kept[number]; run != nil {
		return run, nil
	}
	g, err := s.group(number / groupRuns)
	if err != nil {
		return nil, err
	}
	s.readAhead(number, g)
	rivals := g.claims[number]
	if root, known := s.chosen[number]; known {
		return s.keep(s.read(number, root))
	}
	if s.trust.Registry != nil && (g.crowded || len(rivals) > 1) {
		return s.keep(s.registeredRun(number))
	}
	runs, err := s.readAll(number, rivals)
	switch {
	case err == nil && (g.crowded || len(runs) > 1):
		return nil, unavailable("read", fmt.Sprint("run ", number), errRivals)
	case err != nil || len(runs) == 0:
		return nil, err
	}
	return s.keep(runs[0], nil)
}

func (s *store) keep(run *runObject, err error) (*runObject, error) {
	if run != nil {
		if s.bytes += run.size; s.bytes > keptBytes {
			s.bytes = run.size
			clear(s.kept)
		}
		s.kept[run.checkpoint.Statement.Number] = run
	}
	return run, err
}

func (s *store) registeredRun(number int) (*runObject, error) {
	root, found, err := s.registered(number)
	if !found {
		return nil, err
	}
	s.chosen[number] = root
	return s.read(number, root)
}

// read returns the run that has a root, or nil.
func (s *store) read(number int, root commit.Hash) (*runObject, error) {
	g, err := s.group(number / groupRuns)
	if err != nil {
		return nil, err
	}
	versions := g.claims[number][root]
	if g.crowded || len(versions) == 0 { // it may have come since the listing
		if versions, err = s.versions(s.keys.run(number, root)); err != nil {
			return nil, err
		}
	}
	return s.readVersions(number, root, versions)
}

// readVersions takes the oldest that is whole. The root does not bind the checkpoint's signature, so a later one could lack it.
func (s *store) readVersions(number int, root commit.Hash, versions []version) (found *runObject, err error) {
	err = s.try(s.keys.run(number, root), versions, maxRunBytes, func(object []byte) error {
		run, err := decodeRun(object, s.trust.Trail, number, root)
		if err != nil {
			return errOtherContent
		}
		if found == nil || run.indexFault == nil {
			found = run
		}
		return run.indexFault
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return found, nil
}

// readAll returns each of the rivals that is what its key says.
func (s *store) readAll(number int, rivals claims) (runs []*runObject, err error) {
	if len(rivals) > maxRivals {
		return nil, unavailable("read", fmt.Sprint("run ", number), errRivals)
	}
	for root, versions := range rivals {
		run, err := s.readVersions(number, root, versions)
		if err != nil {
			return nil, err
		} else if run != nil {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

// findHead finds the last run that the registry confirms or, with no registry, the last that there is.
func (s *store) findHead() (err error) {
	if s.groups, err = s.numbersIn(s.keys.groups(), maxNumber/groupRuns); err != nil || len(s.groups) == 0 {
		return err
	}
	limit, read := maxNumber, s.run
	if s.trust.Registry != nil {
		read = s.registeredRun
		if limit, err = s.lastRegistered(); err != nil {
			return err
		}
	}
	for _, number := range slices.Backward(s.groups) {
		for n := min(limit, (number+1)*groupRuns-1); n >= max(1, number*groupRuns); n-- {
			g, err := s.group(number)
			if err != nil {
				return err
			} else if g.claims[n] == nil && !g.crowded {
				continue
			}
			if run, err := s.keep(read(n)); run != nil || err != nil {
				s.head = n
				return err
			}
		}
	}
	return nil
}

// lastRegistered returns a number after which the replica has nothing that was registered in order.
// It bisects, so forged runs cost few look-ups however many they are.
func (s *store) lastRegistered() (int, error) {
	top := s.groups[len(s.groups)-1]
	g, err := s.group(top)
	if err != nil {
		return 0, err
	}
	last := (top+1)*groupRuns - 1
	if len(g.claims) > 0 && !g.crowded {
		last = slices.Max(slices.Collect(maps.Keys(g.claims)))
	}
	held, lacked := 0, min(last, s.trust.last())+1
	for number := lacked - 1; number > held; number = (held + lacked) / 2 {
		if _, found, err := s.registered(number); err != nil {
			return 0, err
		} else if found {
			held = number
		} else {
			lacked = number
		}
	}
	return held, nil
}

// extend moves the head over the runs that follow it.
func (s *store) extend() error {
	s.passedOver = false
	delete(s.listed, (s.head+1)/groupRuns)
	for s.head < s.trust.last() {
		number := s.head + 1
		root, found, err := s.registered(number)
		var run *runObject
		if found {
			run, err = s.read(number, root)
		} else if err == nil {
			run, err = s.unregisteredRun(number)
		}
		if run == nil {
			return err
		}
		s.head, s.chosen[number] = number, run.checkpoint.Root
		if at, found := slices.BinarySearch(s.groups, number/groupRuns); !found {
			s.groups = slices.Insert(s.groups, at, number/groupRuns)
		}
		_, _ = s.keep(run, nil)
	}
	return nil
}

// unregisteredRun returns the one run that follows the head, or nil. Nothing vouches
// for it, so what cannot be read or told from a rival is passed over.
func (s *store) unregisteredRun(number int) (*runObject, error) {
	g, err := s.group(number / groupRuns)
	if err != nil {
		return nil, err
	}
	rivals := claims{}
	for root, versions := range g.claims[number] {
		if early := slices.DeleteFunc(slices.Clone(versions), func(v version) bool { return !s.trust.predates(v) }); len(early) > 0 {
			rivals[root] = early
		}
	}
	early := len(rivals) > 0
	if !early {
		rivals = g.claims[number]
	}
	runs, err := s.readAll(number, rivals)
	if err != nil && !errors.Is(err, errRefused) && !errors.Is(err, errRivals) {
		return nil, err
	}
	runs = slices.DeleteFunc(runs, func(r *runObject) bool { return r.previous() != s.chosen[number-1] })
	if len(runs) == 1 && (early || !s.trust.Restoring) {
		return runs[0], nil
	}
	s.passedOver = len(runs) > 0 || err != nil || g.crowded
	return nil, nil
}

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
	maxListed     = 20       // versions for each run of a group; with more, the listing stops and the registry must name each key
	maxCandidates = 16       // roots for one number that are read with no registry to choose
	maxCacheBytes = 64 << 20 // of run objects
)

// A catalog is what is known of the runs' objects.
type catalog struct {
	groups []int          // that have any object, in order
	listed map[int]*group // the last few that were listed
	head   int

	findsNewer   bool // Present looks for runs after the head, registered or not
	hasUnvouched bool // some object could be the run after the head, and was left out

	chosen     map[int]commit.Hash // the runs' roots, by the registry or by their link to the run before
	cache      map[int]*runObject
	cacheBytes int
	streak     streak
}

// A group is the listing of one folder of up to groupRuns runs.
type group struct {
	claims    map[int]claims
	truncated bool // it has too many objects, so claims is not complete
}

// claims has the versions that claim one number, by their root, the oldest first.
type claims map[commit.Hash][]version

var errAmbiguous = errors.New("several runs claim this number, and only the registry can say which is true; name it with --registry")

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
			g.truncated = true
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

// lookup returns the registry's entry for a checkpoint.
func (s *store) lookup(number int) (entry lemma.Entry, found bool, err error) {
	docHash, _ := s.trust.Trail.Locate(number)
	entry, err = s.trust.Registry.Lookup(s.ctx, docHash)
	if errors.Is(err, lemma.ErrNotFound) {
		return entry, false, nil
	}
	return entry, err == nil, err
}

// registered returns the root that the registry has under a number.
func (s *store) registered(number int) (root commit.Hash, found bool, err error) {
	entry, found, err := s.lookup(number)
	if err != nil {
		return root, false, unavailable("ask the registry for", fmt.Sprint("checkpoint ", number), err)
	}
	return entry.Root, found, nil
}

// run returns the object of a run, or nil. It asks the registry only if there is a choice.
func (s *store) run(number int) (*runObject, error) {
	if run := s.cache[number]; run != nil {
		return run, nil
	}
	run, err := s.findRun(number)
	s.keep(run)
	return run, err
}

func (s *store) findRun(number int) (*runObject, error) {
	g, err := s.group(number / groupRuns)
	if err != nil {
		return nil, err
	}
	s.readAhead(number, g)
	if root, known := s.chosen[number]; known {
		return s.read(number, root)
	}
	candidates := g.claims[number]
	if s.trust.Registry != nil && (g.truncated || len(candidates) > 1) {
		return s.registeredRun(number)
	}
	switch runs, err := s.readAll(number, candidates); {
	case err != nil:
		return nil, err
	case g.truncated || len(runs) > 1:
		return nil, unavailable("read", fmt.Sprint("run ", number), errAmbiguous)
	case len(runs) == 1:
		return runs[0], nil
	}
	return nil, nil
}

// keep adds a run, unless it is nil, to the cache.
func (s *store) keep(run *runObject) {
	if run == nil {
		return
	}
	if s.cacheBytes+run.size > maxCacheBytes {
		clear(s.cache)
		s.cacheBytes = 0
	}
	s.cache[run.checkpoint.Statement.Number] = run
	s.cacheBytes += run.size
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
	if g.truncated || len(versions) == 0 { // it may have come since the listing
		if versions, err = s.versions(s.keys.run(number, root)); err != nil {
			return nil, err
		}
	}
	return s.readVersions(number, root, versions)
}

// readVersions takes the oldest version that is whole, or else the oldest that lacks only indexes. The root
// does not bind the checkpoint's signature, so an intruder could add a later version without it.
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

// readAll returns those of the candidates that have the number and the root in their keys.
func (s *store) readAll(number int, candidates claims) (runs []*runObject, err error) {
	if len(candidates) > maxCandidates {
		return nil, unavailable("read", fmt.Sprint("run ", number), errAmbiguous)
	}
	for root, versions := range candidates {
		run, err := s.readVersions(number, root, versions)
		if err != nil {
			return nil, err
		} else if run != nil {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

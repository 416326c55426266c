package replica

import (
	"errors"
	"maps"
	"slices"

	"trailctl/internal/trail"
)

// findHead finds the last run that the registry confirms or, with no registry, the last that there is.
func (s *store) findHead() (err error) {
	if s.groups, err = s.numbersIn(s.keys.groups(), maxNumber/groupRuns); err != nil || len(s.groups) == 0 {
		return err
	}
	limit, read := maxNumber, s.findRun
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
			} else if g.claims[n] == nil && !g.truncated {
				continue
			}
			if run, err := read(n); run != nil || err != nil {
				s.keep(run)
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
	if len(g.claims) > 0 && !g.truncated {
		last = slices.Max(slices.Collect(maps.Keys(g.claims)))
	}
	return trail.Bisect(min(last, s.trust.last()), func(number int) (bool, error) {
		_, found, err := s.registered(number)
		return found, err
	})
}

// extend moves the head over the runs that follow it.
func (s *store) extend() error {
	s.hasUnvouched = false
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
		s.keep(run)
	}
	return nil
}

// unregisteredRun returns the one run that follows the head, or nil. Nothing vouches
// for it, so it is left out if it cannot be read, or if there are several.
func (s *store) unregisteredRun(number int) (*runObject, error) {
	g, err := s.group(number / groupRuns)
	if err != nil {
		return nil, err
	}
	// Versions from before an intruder could write are preferred, and a restore takes no others.
	candidates := claims{}
	for root, versions := range g.claims[number] {
		if early := slices.DeleteFunc(slices.Clone(versions), func(v version) bool { return !s.trust.predates(v) }); len(early) > 0 {
			candidates[root] = early
		}
	}
	early := len(candidates) > 0
	if !early {
		candidates = g.claims[number]
	}
	runs, err := s.readAll(number, candidates)
	if err != nil && !errors.Is(err, errRefused) && !errors.Is(err, errAmbiguous) {
		return nil, err
	}
	runs = slices.DeleteFunc(runs, func(r *runObject) bool { return r.previous() != s.chosen[number-1] })
	if len(runs) == 1 && (early || !s.trust.Restoring) {
		return runs[0], nil
	}
	s.hasUnvouched = len(runs) > 0 || err != nil || g.truncated
	return nil, nil
}

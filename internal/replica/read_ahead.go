package replica

import "sync"

const (
	readAheadAfter = 32 // runs in a row; a scoped check seldom reads as many
	readAheadRuns  = 16
)

// A streak is the runs that were last downloaded one after another.
type streak struct{ last, length int }

// readAhead downloads the next few runs side by side, once many were read in a row. A run
// that fails here, or has several candidates, is left for the read that needs it.
func (s *store) readAhead(number int, g *group) {
	step := number - s.streak.last
	s.streak = streak{number, s.streak.length + 1}
	if step != 1 && step != -1 {
		s.streak.length = 0
	}
	if s.streak.length < readAheadAfter || g.truncated {
		return
	}
	var downloads sync.WaitGroup
	var runs [readAheadRuns]*runObject
	for i := range runs {
		n := number + (i+1)*step
		if _, chosen := s.chosen[n]; chosen || n > s.head || len(g.claims[n]) != 1 {
			break
		}
		s.streak.last = n
		for root, versions := range g.claims[n] {
			downloads.Go(func() { runs[i], _ = s.readVersions(n, root, versions) })
		}
	}
	downloads.Wait()
	for _, run := range runs {
		s.keep(run)
	}
}

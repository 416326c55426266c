package tail

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A failure is a file that cannot be read.
type failure struct {
	text               string
	since, last, retry time.Time
}

// isPaused reports whether a file failed and is not to be tried again yet. It keeps the failure from being forgotten.
func (s *Set) isPaused(id string) bool {
	f := s.failures[id]
	if f == nil || time.Now().After(f.retry) {
		return false
	}
	f.last = time.Now()
	return true
}

func (s *Set) fail(id, name string, err error, pause time.Duration) {
	if errors.Is(err, context.Canceled) {
		return
	}
	now, f := time.Now(), s.failures[id]
	if f == nil {
		f = &failure{since: now}
		s.failures[id] = f
	}
	f.last, f.retry = now, now.Add(pause)
	if f.text != err.Error() && !errors.Is(err, ErrMoved) {
		f.text = err.Error()
		s.notes = append(s.notes, Note{Text: fmt.Sprintf("%s is not protected until it can be read: %v", name, err)})
	}
}

// Failing returns how many files cannot be read, and since when the first of them.
func (s *Set) Failing() (count int, since time.Time) {
	for _, f := range s.failures {
		if since.IsZero() || f.since.Before(since) {
			since = f.since
		}
	}
	return len(s.failures), since
}

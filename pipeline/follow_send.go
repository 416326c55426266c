package pipeline

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"trailctl/internal/trail"
	"trailctl/register"
)

// A sender registers a follow's runs. A new checkpoint interrupts the documents that are owed.
type sender struct {
	*Follower
	uploader register.Uploader

	mu    sync.Mutex
	news  chan struct{}        // closed when a run is stored
	times []trail.Registration // that no manifest has yet
}

func (f *Follower) newSender() (*sender, error) {
	v, err := f.open()
	if err != nil {
		return nil, err
	}
	s := &sender{Follower: f, uploader: register.Uploader{Options: f.opts.Upload, Folder: v}, news: make(chan struct{})}
	s.uploader.Plan, s.uploader.Progress, s.uploader.Confirmed = nil, nil, s.confirmed
	if s.uploader.Registry, err = s.uploader.Open(); err != nil {
		return nil, err
	}
	owed, err := s.uploader.Owed()
	if err != nil {
		return nil, err
	}
	if first, _ := v.Run(owed.Registered + 1); first != nil {
		f.monitor.owe(v.Last(), first.Manifest.CreatedAt)
	}
	f.monitor.noteUpload(owed)
	return s, s.uploader.Registry.Writable()
}

func (s *sender) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.news)
	s.news = make(chan struct{})
}

func (s *sender) confirmed(r trail.Registration) {
	s.monitor.noteRegistered(r.Checkpoint)
	s.noteTimes([]trail.Registration{r})
}

func (s *sender) noteTimes(times []trail.Registration) {
	const most = 4096 // a check asks the registry for any others
	s.mu.Lock()
	defer s.mu.Unlock()
	s.times = append(s.times, times[:min(len(times), most-len(s.times))]...)
}

func (s *sender) takeTimes() (times []trail.Registration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	times, s.times = s.times, nil
	return times
}

func (s *sender) run(ctx context.Context) error {
	for {
		s.mu.Lock()
		news := s.news
		s.mu.Unlock()
		done, err := s.send(ctx, news)
		if err != nil {
			return err
		}
		var retry <-chan time.Time
		if !done {
			retry = time.After(s.opts.Every)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-news:
		case <-retry:
		}
	}
}

// send reports whether nothing is left to send.
func (s *sender) send(ctx context.Context, yield <-chan struct{}) (done bool, err error) {
	u := s.uploader
	if len(u.Folder.Parts()) > 4*runsPerSnapshot {
		err = u.Folder.Forget()
	}
	var result register.Result
	if u.Yield = yield; err == nil {
		result, err = u.Run(ctx)
	}
	if endsFollow(err) {
		return false, err
	}
	if err == nil {
		s.monitor.noteUpload(result)
	}
	if err == nil && len(result.Reasons) > 0 {
		err = errors.New(strings.Join(result.Reasons, "; "))
	}
	if ctx.Err() == nil {
		s.monitor.report(registering, err)
	}
	return err == nil && result.PendingCheckpoints == 0 && result.PendingCalls == 0, nil
}

func (s *sender) finish(ctx context.Context) error {
	_, err := s.send(ctx, nil)
	return err
}

package pipeline

import (
	"context"
	"errors"
	"strings"
	"sync"

	"trailctl/internal/replica"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
)

// A sender registers a follow's runs. A new checkpoint interrupts the documents that are owed.
type sender struct {
	*Follower
	uploader register.Uploader

	mu    sync.Mutex
	times []trail.Registration // when checkpoints were registered, for the next manifest
}

func (f *Follower) newSender() (*sender, error) {
	v, err := f.open()
	if err != nil {
		return nil, err
	}
	s := &sender{Follower: f, uploader: register.Uploader{Options: f.opts.Upload, Folder: v}}
	s.uploader.Plan, s.uploader.Progress, s.uploader.Confirmed = nil, nil, s.confirmed
	if s.uploader.Registry, err = s.uploader.Open(); err != nil {
		return nil, err
	}
	owed, err := s.uploader.Owed()
	if err != nil {
		return nil, err
	}
	if first, _ := v.Run(owed.Registered + 1); first != nil {
		f.monitor.noteOwed(v.Last(), first.Manifest.CreatedAt)
	}
	f.monitor.noteUpload(owed)
	return s, s.uploader.Registry.Writable()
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

// send reports whether nothing is left to send.
func (s *sender) send(ctx context.Context, yield <-chan struct{}) (done bool, err error) {
	u := s.uploader
	u.Yield = yield
	if holdsManyRuns(u.Folder) {
		err = u.Folder.Forget()
	}
	var result register.Result
	if err == nil {
		result, err = u.Run(ctx) // which reads the new runs itself
	}
	if IsTampering(err) {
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

// holdsManyRuns reports whether it is time to free the runs that an open vault has read.
func holdsManyRuns(v *vault.Folder) bool { return len(v.Parts()) > 4*runsPerSnapshot }

// replicate reports whether the replica is owed nothing.
func (f *Follower) replicate(ctx context.Context, v *vault.Folder) (done bool, err error) {
	if holdsManyRuns(v) {
		err = v.Forget()
	} else {
		err = v.Refresh()
	}
	var result replica.Result
	pending := 0
	if err == nil {
		pending, err = replica.Pending(v)
	}
	if pending > 0 {
		f.monitor.noteBehind(replicating)
		f.monitor.update(func(h *Health) { h.PendingReplica = pending })
	}
	if err == nil {
		if result, err = replica.Copy(ctx, v); err == nil {
			f.monitor.update(func(h *Health) { h.PendingReplica = result.Pending })
		}
	}
	if IsTampering(err) {
		return false, err
	}
	if err == nil && result.Reason != "" {
		err = errors.New(result.Reason)
	}
	if ctx.Err() == nil {
		f.monitor.report(replicating, err)
	}
	return err == nil, nil
}

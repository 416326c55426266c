package pipeline

import "context"

// Tick does what a follow does at each interval, so that tests need no clock.
func (f *Follower) Tick(ctx context.Context) error {
	if err := f.writer.tick(ctx); err != nil {
		return err
	}
	return delivery(f.sender.send).once(ctx)
}

// Maintain does what a follow does each hour.
func (f *Follower) Maintain(ctx context.Context) error {
	return f.maintain(ctx, f.sender.uploader.Folder)
}

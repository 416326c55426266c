package reconcile

import (
	"context"
	"iter"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// bytesInFlight bounds memory when jobs are large, as the queue does when they are small.
const bytesInFlight = 32 << 20

// inOrder works on jobs on every core, and hands the results to use one at a
// time, in the jobs' order. Only a few wait in memory, and fewer if size says
// that they hold many bytes of events.
func inOrder[Job, Done any](ctx context.Context, jobs iter.Seq[Job], size func(Job) int64,
	work func(context.Context, Job) (Done, error), use func(Job, Done) error,
) error {
	type promise struct {
		job    Job
		weight int64
		done   chan Done
	}
	queue := make(chan promise, runtime.GOMAXPROCS(0)+1)
	memory := semaphore.NewWeighted(bytesInFlight)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(queue)
		for job := range jobs {
			p := promise{job, max(0, min(size(job), bytesInFlight)), make(chan Done, 1)}
			if err := memory.Acquire(ctx, p.weight); err != nil {
				return err
			}
			select {
			case queue <- p:
			case <-ctx.Done():
				return ctx.Err()
			}
			group.Go(func() error {
				done, err := work(ctx, job)
				if err == nil {
					p.done <- done
				}
				return err
			})
		}
		return nil
	})
	group.Go(func() error {
		for p := range queue {
			select {
			case done := <-p.done:
				if err := use(p.job, done); err != nil {
					return err
				}
				memory.Release(p.weight)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return group.Wait()
}

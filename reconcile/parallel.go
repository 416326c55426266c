package reconcile

import (
	"context"
	"iter"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// inOrder works on jobs on every core, and hands the results to use one at a
// time, in the jobs' order. Only a few results wait in memory.
func inOrder[Job, Done any](ctx context.Context, jobs iter.Seq[Job], work func(context.Context, Job) (Done, error), use func(Job, Done) error) error {
	type promise struct {
		job  Job
		done chan Done
	}
	queue := make(chan promise, runtime.GOMAXPROCS(0)+1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(queue)
		for job := range jobs {
			p := promise{job, make(chan Done, 1)}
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
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return group.Wait()
}

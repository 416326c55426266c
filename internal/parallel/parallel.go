// Package parallel has the one ordered parallel map that every stage uses.
package parallel

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// bytesInFlight bounds memory when jobs are large, as the queue does when they are small.
const bytesInFlight = 32 << 20

// Map works on jobs on every core, and hands the results to use one at a time,
// in the order in which produce submitted the jobs. Only a few jobs wait in
// memory, and fewer if the size given with each says that they hold many bytes.
// It returns the first error, once all three functions have stopped.
func Map[Job, Done any](ctx context.Context,
	produce func(ctx context.Context, submit func(job Job, size int64) error) error,
	work func(context.Context, Job) (Done, error),
	use func(Job, Done) error,
) error {
	type promise struct {
		job    Job
		weight int64
		done   chan Done
	}
	workers := runtime.GOMAXPROCS(0)
	todo, ordered := make(chan promise, 2*workers), make(chan promise, 2*workers)
	memory := semaphore.NewWeighted(bytesInFlight)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(todo)
		defer close(ordered)
		return produce(ctx, func(job Job, size int64) error {
			p := promise{job, max(0, min(size, bytesInFlight)), make(chan Done, 1)}
			if err := memory.Acquire(ctx, p.weight); err != nil {
				return err
			}
			return cmp.Or(Send(ctx, ordered, p), Send(ctx, todo, p))
		})
	})
	for range workers {
		group.Go(func() error {
			return Drain(ctx, todo, func(p promise) error {
				done, err := work(ctx, p.job)
				if err == nil {
					p.done <- done
				}
				return err
			})
		})
	}
	group.Go(func() error {
		return Drain(ctx, ordered, func(p promise) error {
			defer memory.Release(p.weight)
			select {
			case done := <-p.done:
				return use(p.job, done)
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	return group.Wait()
}

// Each returns a producer for Map that submits every one of jobs.
func Each[Job any](jobs []Job, size func(Job) int64) func(context.Context, func(Job, int64) error) error {
	return func(_ context.Context, submit func(Job, int64) error) error {
		for _, job := range jobs {
			if err := submit(job, size(job)); err != nil {
				return err
			}
		}
		return nil
	}
}

// Send puts a value into a channel, unless ctx ends first.
func Send[T any](ctx context.Context, values chan<- T, value T) error {
	select {
	case values <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Drain uses each value of a channel until it is closed, or ctx ends.
func Drain[T any](ctx context.Context, values <-chan T, use func(T) error) error {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case value, ok := <-values:
			if !ok {
				return ctx.Err()
			}
			if err := use(value); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

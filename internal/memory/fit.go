package memory

import (
	"context"
	"errors"
)

// Fit calls load with the first of items, halving them until there is memory for that, and returns how many it took.
func Fit[T any](ctx context.Context, items []T, load func([]T) error) (n int, err error) {
	for n = len(items); ; n /= 2 {
		release := Mark(ctx)
		if err = load(items[:n]); !errors.Is(err, ErrFull) || n <= 1 {
			return n, err
		}
		release()
	}
}

// InChunks visits all the items, at most so many at a time, and gives back what each visit has charged. One that meets ErrFull is made again with fewer.
func InChunks[T any](ctx context.Context, items []T, most int, visit func([]T) error) error {
	for len(items) > 0 {
		release := Mark(ctx)
		n, err := Fit(ctx, items[:min(len(items), most)], visit)
		if release(); err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}

// Package memory keeps the process within a budget. Whatever holds data whose size
// others choose charges it to the account in its context, before it reads that data.
package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// ErrFull means that a budget has no room for a charge now.
var ErrFull = errors.New("the server has no memory to spare for this now")

// An account that holds more than small may fill only three quarters of its budget, so large work never keeps ordinary work out.
const small = 512 << 10

// A Budget is a number of bytes that accounts share. Its fields are set before its first use.
type Budget struct {
	Size int
	// Queues has a charge wait for room, where it would otherwise fail. The account that has
	// held memory longest then never waits, so there is always one that can finish.
	Queues bool

	mu   sync.Mutex
	used int
	// holders are in the order of their first charges.
	holders []*account
	// freed is closed when some memory is given back.
	freed chan struct{}
}

type account struct {
	budget *Budget
	// held includes kept, which no Mark gives back.
	held, kept int
}

type accountKey struct{}

// Open gives ctx a new account. Calling the function gives back all that has been charged to it.
func (b *Budget) Open(ctx context.Context) (context.Context, func()) {
	a := &account{budget: b}
	return context.WithValue(ctx, accountKey{}, a), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		a.kept = 0
		a.shrink(0)
	}
}

// Exempt returns a context whose charges cost nothing, for work that others wait on while it holds a lock.
func Exempt(ctx context.Context) context.Context { return context.WithValue(ctx, accountKey{}, nil) }

// Mark returns a function that gives back what has been charged to the account of ctx since.
func Mark(ctx context.Context) (release func()) {
	a, ok := ctx.Value(accountKey{}).(*account)
	if !ok {
		return func() {}
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	passing := a.held - a.kept
	return func() {
		a.budget.mu.Lock()
		defer a.budget.mu.Unlock()
		a.shrink(passing + a.kept)
	}
}

// Charge takes bytes from the budget of ctx, if it has one.
func Charge(ctx context.Context, bytes int) error { return charge(ctx, bytes, 0) }

// Keep is Charge for what outlasts any Mark.
func Keep(ctx context.Context, bytes int) error { return charge(ctx, bytes, bytes) }

func charge(ctx context.Context, bytes, kept int) error {
	a, ok := ctx.Value(accountKey{}).(*account)
	for ok && bytes > 0 {
		freed := a.grow(bytes, kept)
		if freed == nil {
			break
		} else if !a.budget.Queues {
			return ErrFull
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ErrFull
		}
	}
	return nil
}

// grow takes bytes, or returns what to wait for.
func (a *account) grow(bytes, kept int) (freed <-chan struct{}) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	room, used := b.Size, b.used
	if a.held+bytes > small {
		room -= b.Size / 4
	} else if b.Queues && len(b.holders) > 0 {
		used -= b.holders[0].held // it may be far past the limit
	}
	if first := len(b.holders) == 0 || b.holders[0] == a; used+bytes > room && (!b.Queues || !first) {
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		return b.freed
	}
	if a.held == 0 {
		b.holders = append(b.holders, a)
	}
	a.held, a.kept, b.used = a.held+bytes, a.kept+kept, b.used+bytes
	return nil
}

func (a *account) shrink(to int) {
	b := a.budget
	if to >= a.held {
		return
	}
	if a.held, b.used = to, b.used-a.held+to; to == 0 {
		b.holders = slices.DeleteFunc(b.holders, func(other *account) bool { return other == a })
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

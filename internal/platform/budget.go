package platform

import (
	"context"
)

// A Priority says who gives way when a platform's request limit is near.
type Priority int

// The priorities, highest first.
const (
	// Urgent is a single change, or any rollback.
	Urgent Priority = iota
	// Interactive is a read that a caller is waiting for. Callers can send any number, so they get only a share.
	Interactive
	// Listing is the lists behind a rollout's plan, which are many and are waited for.
	Listing
	// Bulk is a change of a rollout.
	Bulk
	// Background is a scan.
	Background
)

// Patient reports whether such work holds no worker, so that it can wait for its place in line.
func (p Priority) Patient() bool { return p == Listing || p == Background }

// A Reservation is a few calls about one target, made one after another. Once the first
// is let through the rest are favoured, since without them it would be wasted.
type Reservation struct {
	Priority Priority
	// CanWait has the first call go behind all others of its priority.
	CanWait bool
	// Begun and Reserved are kept by the Budget.
	Begun, Reserved bool
}

type reservationKey struct{}

// WithReservation makes the calls under ctx part of a reservation.
func WithReservation(ctx context.Context, r *Reservation) context.Context {
	return context.WithValue(ctx, reservationKey{}, r)
}

// ReservationOf returns the reservation of ctx, or a new one that is Interactive.
func ReservationOf(ctx context.Context) *Reservation {
	if r, ok := ctx.Value(reservationKey{}).(*Reservation); ok {
		return r
	}
	return &Reservation{Priority: Interactive}
}

// Alongside gives ctx a reservation of its own, for calls that are made at the same time as others of the one that it had.
func Alongside(ctx context.Context) context.Context {
	return WithReservation(ctx, &Reservation{Priority: ReservationOf(ctx).Priority, Begun: true})
}

// A Budget is a request limit that targets share. A call that it does not allow
// fails at once with CodeThrottled, and its RetryAfter is a place in line.
type Budget interface {
	// Name is the same for targets that share it.
	Name() string
	// Reserve sets a write aside for the reservation of ctx, so that the read before it is not made in vain.
	Reserve(ctx context.Context) error
	// Release gives back a write that was reserved and not made.
	Release(ctx context.Context)
	// Scarce reports whether work of that priority should read as little as it can.
	Scarce(Priority) bool
}

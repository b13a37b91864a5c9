// Package batch decides what to do next with a target's changes. It reads no
// clock and does no I/O: Decide is given the stored State and the Facts that are
// known so far, and returns one Action. Most actions ask for one more fact, and
// Decide is then called again with the same State. Only a Write or a Wait comes
// with something to commit, and a Wait ends the visit.
//
// A target has at most one open batch, whose changes share a write:
//
//	         fold, commit the intent          the platform took it
//	(none) ──────────────────────────▶ sending ───────────────────▶ awaiting
//	  ▲ ▲      refused: fold again      │  ▲ │                         │
//	  │ └───────────────────────────────┘  └─┘ outcome unknown:        │ the operation ended
//	  │                                        read, compare, and      ▼
//	  └────────────── every change has its verdict ──────────────── verifying
//
// A batch that changes nothing goes straight to verifying. One that fails goes
// through the same three phases again to undo itself, and is then tried in
// halves until the change at fault is alone. One that is verifying can be set
// aside while a change that need not wait for it is written, and is then resumed.
//
// To follow the life of a write, read decide.go, and then baseline.go, fold.go, send.go,
// await.go, readback.go, gate.go, watch.go, checks.go, verdict.go and rollback.go in that order.
// What is done differently when calls are scarce is in sparing.go, and when the platform rolls back by itself in retreat.go.
package batch

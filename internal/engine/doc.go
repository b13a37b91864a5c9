// Package engine is the worker pool that takes changes from queued to done.
//
// A worker claims a target, makes one short visit, and lets go. All that the
// next visit needs is committed, so any replica can make it, and nothing is
// held while the platform works. A target has at most one open batch:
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
// halves until the change at fault is alone.
package engine

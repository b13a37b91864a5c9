package engine

import (
	"sync"
	"time"

	"github.com/amend/amend/internal/batch"
)

// maxUsual is past the time in which 95% of recorded operations ended, so one that is stuck holds no other up.
const maxUsual = 20 * time.Second

// A pace learns how long after a write one read is likely to find it healthy.
// When reads are scarce the first waits that long, and so is usually the last.
type pace struct {
	mu    sync.Mutex
	usual time.Duration
}

func (p *pace) usualTime() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usual
}

// learn lengthens the time after a read that had to be repeated, and shortens it a little after one that did not.
func (p *pace) learn(d batch.Decision) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.InTime {
		p.usual -= p.usual / 500
	} else if d.TooEarly > 0 && d.TooEarly < maxUsual {
		p.usual = max(p.usual, min(d.TooEarly+d.TooEarly/8+200*time.Millisecond, maxUsual))
	}
}

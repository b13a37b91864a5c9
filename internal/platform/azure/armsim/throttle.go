package armsim

import (
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// ARM keeps a token bucket for each subscription, caller and kind of request.
type bucketKey struct {
	subscription, caller string
	write                bool
}

type bucket struct {
	tokens       float64
	at, hourEnds time.Time
}

func (s *Sim) throttled(header http.Header, r *request, handle handler) reply {
	key := bucketKey{r.param("subscription"), r.caller, r.Method != http.MethodGet}
	size, perSecond, remaining := 250.0, 25.0, "x-ms-ratelimit-remaining-subscription-reads"
	if key.write {
		size, perSecond, remaining = 200, 10, "x-ms-ratelimit-remaining-subscription-resource-requests"
	}
	if s.opts.Unthrottled {
		header.Set(remaining, "1099") // the most that was recorded
		return handle(r)
	}
	if s.opts.Hourly {
		size, perSecond = map[bool]float64{false: 12_000, true: 1200}[key.write], 0
	}
	b := s.buckets[key]
	if b == nil || s.opts.Hourly && r.now.After(b.hourEnds) {
		b = &bucket{tokens: size, at: r.now, hourEnds: r.now.Add(time.Hour)}
		s.buckets[key] = b
	}
	b.tokens, b.at = min(size, b.tokens+r.now.Sub(b.at).Seconds()*perSecond), r.now
	if b.tokens < 1 {
		answer := failure(http.StatusTooManyRequests, "SubscriptionRequestsThrottled", "The subscription has made too many requests.")
		wait := b.hourEnds.Sub(r.now).Seconds()
		if !s.opts.Hourly {
			wait = (1 - b.tokens) / perSecond
		}
		answer.header = map[string]string{"Retry-After": strconv.Itoa(int(math.Ceil(wait)))}
		return answer
	}
	b.tokens--
	header.Set(remaining, strconv.Itoa(int(b.tokens)))
	return handle(r)
}

// RealLatency is an Options.Latency of 150 to 400 ms, as users see.
func RealLatency() time.Duration { return 150*time.Millisecond + rand.N(250*time.Millisecond) }

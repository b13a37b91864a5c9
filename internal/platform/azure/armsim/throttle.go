package armsim

import (
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ARM keeps a token bucket for each subscription, caller and kind of request.
type bucketKey struct {
	subscription, caller string
	write, list          bool
}

type bucket struct {
	tokens       float64
	at, hourEnds time.Time
}

func (s *Sim) throttled(header http.Header, r *request, handle handler) reply {
	key := bucketKey{r.param("subscription"), r.caller, r.Method != http.MethodGet, strings.HasSuffix(r.URL.Path, "/list")}
	size, perSecond, remaining := 250.0, 25.0, "x-ms-ratelimit-remaining-subscription-reads"
	if key.write {
		size, perSecond, remaining = 200, 10, "x-ms-ratelimit-remaining-subscription-resource-requests"
	}
	if key.write && !key.list && strings.Contains(r.URL.Path, "/Microsoft.Web/") {
		remaining = "x-ms-ratelimit-remaining-subscription-writes"
	}
	hourly := s.opts.Hourly || key.list // the window of a site's lists is not known, so it is taken to be the longest
	if s.opts.Unthrottled && key.list {
		header.Set(remaining, "11999")
		return handle(r)
	} else if s.opts.Unthrottled {
		header.Set(remaining, "1099") // the most that was recorded
		return handle(r)
	}
	if hourly {
		size, perSecond = map[bool]float64{false: 12_000, true: 1200}[key.write && !key.list], 0
	}
	b := s.buckets[key]
	if b == nil || hourly && r.now.After(b.hourEnds) {
		b = &bucket{tokens: size, at: r.now, hourEnds: r.now.Add(time.Hour)}
		s.buckets[key] = b
	}
	b.tokens, b.at = min(size, b.tokens+r.now.Sub(b.at).Seconds()*perSecond), r.now
	if b.tokens < 1 {
		answer := failure(http.StatusTooManyRequests, "SubscriptionRequestsThrottled", "The subscription has made too many requests.")
		wait := b.hourEnds.Sub(r.now).Seconds()
		if !hourly {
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

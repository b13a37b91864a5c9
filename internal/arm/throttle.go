package arm

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/amend/amend/internal/platform"
)

// Of the 250 reads in ARM's bucket, these are kept for real work. They take this long to come back.
const (
	reservedReads = 100
	refillTime    = 4 * time.Second
)

// A bucket is one of ARM's limits: each subscription has one for reads and one for writes.
type bucket struct {
	subscription string
	class        string
}

func bucketOf(req *http.Request) bucket {
	b := bucket{class: "write"}
	if req.Method == http.MethodGet {
		b.class = "read"
	}
	if _, rest, ok := strings.Cut(strings.ToLower(req.URL.Path), "/subscriptions/"); ok {
		b.subscription, _, _ = strings.Cut(rest, "/")
	}
	return b
}

// throttle holds back every call to a bucket until the Retry-After of its last
// 429 has passed. It fails at once rather than wait, so that no worker is tied up.
type throttle struct {
	metrics *metrics
	mu      sync.Mutex
	until   map[bucket]time.Time
	// lowUntil keeps background calls from a bucket that ARM said was running low.
	lowUntil map[bucket]time.Time
}

func newThrottle(m *metrics) *throttle {
	return &throttle{metrics: m, until: map[bucket]time.Time{}, lowUntil: map[bucket]time.Time{}}
}

func (t *throttle) Do(req *policy.Request) (*http.Response, error) {
	b := bucketOf(req.Raw())
	t.mu.Lock()
	wait := time.Until(t.until[b])
	if platform.IsBackground(req.Raw().Context()) {
		wait = max(wait, time.Until(t.lowUntil[b]))
	}
	t.mu.Unlock()
	if wait > 0 {
		t.metrics.held.WithLabelValues(b.class).Inc()
		return nil, &platform.Error{Class: platform.Transient, Code: platform.CodeThrottled, RetryAfter: wait,
			Detail: "ARM is throttling the subscription's " + b.class + "s"}
	}
	resp, err := req.Next()
	if err != nil {
		return nil, err
	}
	if left, err := strconv.Atoi(resp.Header.Get("x-ms-ratelimit-remaining-subscription-reads")); err == nil && left < reservedReads {
		t.mu.Lock()
		t.lowUntil[b] = time.Now().Add(refillTime)
		t.mu.Unlock()
	}
	if resp.StatusCode == http.StatusTooManyRequests {
		t.metrics.throttled.WithLabelValues(b.class).Inc()
		t.mu.Lock()
		t.until[b] = time.Now().Add(cmp.Or(retryAfter(resp.Header), time.Second))
		t.mu.Unlock()
	}
	return resp, nil
}

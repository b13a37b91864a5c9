package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/service"
)

type (
	callerKey struct{}
	streamKey struct{}
)

// wantsStream stands in for the Accept header, which OpenAPI cannot declare.
func wantsStream(ctx context.Context) bool { return ctx.Value(streamKey{}) == true }

func caller(ctx context.Context) *access.Caller { return ctx.Value(callerKey{}).(*access.Caller) }

func (h *handlers) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		by, err := h.identify(r)
		if err != nil {
			h.fail(w, r, err)
			return
		}
		ctx, release, err := h.memory.Open(r, by)
		defer release()
		if err != nil {
			h.fail(w, r, err)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		ctx = context.WithValue(ctx, streamKey{}, strings.Contains(r.Header.Get("Accept"), "text/event-stream"))
		next.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callerKey{}, by)))
	})
}

func (h *handlers) identify(r *http.Request) (*access.Caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	by, err := h.keeper.Identify(r.Context(), strings.TrimSpace(token))
	if errors.Is(err, access.ErrIssuerDown) {
		h.log.WarnContext(r.Context(), "a token could not be checked", "error", err)
		return nil, &service.Error{Kind: service.Unavailable, Code: "issuer_unavailable", Detail: "the token's issuer cannot be reached", RetryAfter: 2 * time.Second}
	} else if err != nil {
		return nil, problem(http.StatusUnauthorized, "unauthorized", `send a token that is valid, unexpired and addressed to Amend, as "Authorization: Bearer TOKEN"`)
	}
	if err := h.limits.admit(by); err != nil {
		return nil, err
	}
	if by.Actor.OnBehalfOf = r.Header.Get("On-Behalf-Of"); len(by.Actor.OnBehalfOf) > 256 || !utf8.ValidString(by.Actor.OnBehalfOf) {
		return nil, badParameter("On-Behalf-Of", "it must be at most 256 bytes of UTF-8")
	}
	if !by.HasGrants() && r.URL.Path != "/v1/whoami" {
		return nil, h.service.Refuse(r.Context(), by, nil, &service.Error{Kind: service.Forbidden, Code: "forbidden",
			Detail: by.WhyNoGrants()})
	}
	return by, nil
}

func (h *handlers) WhoAmI(ctx context.Context, _ WhoAmIRequestObject) (WhoAmIResponseObject, error) {
	return WhoAmI200JSONResponse(viewActor(caller(ctx).Actor)), nil
}

// limits keeps a bucket for each caller, on this replica. A burst is ten seconds' worth.
type limits struct {
	perSecond int
	mu        sync.Mutex
	buckets   map[string]*rate.Limiter
	sweptAt   time.Time
}

func (l *limits) admit(by *access.Caller) error {
	if l.perSecond == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.sweptAt) > time.Minute {
		// A full bucket is the same as none.
		kept := map[string]*rate.Limiter{}
		for id, bucket := range l.buckets {
			if bucket.Tokens() < float64(bucket.Burst()) {
				kept[id] = bucket
			}
		}
		l.buckets, l.sweptAt = kept, time.Now()
	}
	if l.buckets[by.Actor.ID] == nil {
		l.buckets[by.Actor.ID] = rate.NewLimiter(rate.Limit(l.perSecond), 10*l.perSecond)
	}
	if !l.buckets[by.Actor.ID].Allow() {
		return &service.Error{Kind: service.Overloaded, Code: "rate_limited", Detail: "this caller is sending too many requests; slow down", RetryAfter: time.Second}
	}
	return nil
}

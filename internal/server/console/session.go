package console

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"golang.org/x/oauth2"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

const (
	sessionCookie, attemptCookie = "amend_session", "amend_signin"
	sessionLife, attemptLife     = 8 * time.Hour, 10 * time.Minute
	formTokenField               = "form-token"
)

// origin is the console's address as the browser knows it. Off loopback, TLS is taken to be in front.
func (v *visit) origin() url.URL {
	origin := url.URL{Scheme: "https", Host: cmp.Or(v.r.Header.Get("X-Forwarded-Host"), v.r.Host)}
	if local.IsLoopback(origin.Hostname()) && v.r.Header.Get("X-Forwarded-Proto") != "https" {
		origin.Scheme = "http"
	}
	return origin
}

// cookie returns one to send, or to look for by name. The prefix keeps a neighbouring site from planting it.
func (v *visit) cookie(name, value string, life time.Duration) *http.Cookie {
	c := &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: cmp.Or(int(life.Seconds()), -1), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.origin().Scheme == "https" {
		c.Name, c.Secure = "__Host-"+name, true
	}
	return c
}

func (v *visit) cookieValue(name string) string {
	if c, err := v.r.Cookie(v.cookie(name, "", 0).Name); err == nil {
		return c.Value
	}
	return ""
}

// formToken proves that a form came from a page of this session.
func (v *visit) formToken() string { return access.Hash("form " + v.secret) }

// findSession sets the caller, if the request has a session.
func (v *visit) findSession() error {
	v.secret = v.cookieValue(sessionCookie)
	var identity access.Identity
	data, err := v.Store.Session(v.ctx, v.secret)
	if err == nil {
		err = json.Unmarshal(data, &identity)
	}
	if err == nil {
		v.by, err = v.Keeper.Caller(identity)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, access.ErrUnknown) {
		return nil
	}
	return err
}

func signedIn(handle func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		switch posted := v.r.Method == http.MethodPost; {
		case v.by == nil && posted:
			return v.render(http.StatusUnauthorized, signedOutPage(v))
		case v.by == nil:
			return v.redirect(link("/signin", "next", v.r.URL.RequestURI()))
		case posted && subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get(formTokenField)), []byte(v.formToken())) != 1:
			return v.render(http.StatusForbidden, resendPage(v))
		}
		if err := v.Admit(v.by); err != nil {
			return err
		}
		return handle(v)
	}
}

var ownPath = regexp.MustCompile(`^/[a-z][^\\\x00-\x20]*$`)

// next returns where to go after signing in, which is never another site.
func (v *visit) next() string { return cmp.Or(ownPath.FindString(v.field("next")), "/") }

func (v *visit) signInPage() error {
	if v.LinkSignsIn && v.field("token") != "" {
		return v.signInWithToken()
	}
	return v.show(signInPage(v, ""))
}

func (v *visit) signInWithToken() error {
	token := v.r.PostForm.Get("token")
	if v.LinkSignsIn {
		token = v.r.Form.Get("token")
	}
	identity, err := v.Keeper.Prove(v.ctx, strings.TrimSpace(token))
	return v.start(identity, err, v.next())
}

// start opens a session, unless there has been an error.
func (v *visit) start(identity access.Identity, err error, next string) error {
	var by *access.Caller
	if err == nil {
		by, err = v.Keeper.Caller(identity)
	}
	if err != nil {
		return v.turnAway(err)
	} else if !by.HasGrants() {
		refusal := &service.Error{Kind: service.Forbidden, Code: "forbidden", Detail: "you are signed in, but no grant applies to " + by.Actor.ID}
		problem := v.Explain(v.ctx, v.Service.Refuse(v.ctx, by, nil, refusal))
		return v.render(problem.Status, signInPage(v, problem.Detail))
	}
	life := sessionLife
	if !identity.Until.IsZero() {
		life = min(life, time.Until(identity.Until))
	}
	data, err := json.Marshal(identity)
	if err != nil {
		return err
	}
	secret, err := v.Store.StartSession(v.ctx, data, time.Now().Add(life))
	if err != nil {
		return err
	}
	v.Log.InfoContext(v.ctx, "signed in", "actor", by.Actor.ID)
	http.SetCookie(v.w, v.cookie(sessionCookie, secret, life))
	return v.redirect(next)
}

func (v *visit) turnAway(cause error) error {
	if errors.Is(cause, access.ErrIssuerDown) {
		v.Log.WarnContext(v.ctx, "a sign-in could not be checked", "error", cause)
		return v.render(http.StatusServiceUnavailable, signInPage(v, "the issuer cannot be reached; try again in a moment"))
	}
	return v.render(http.StatusUnauthorized, signInPage(v, cause.Error()))
}

// An attempt travels in a cookie, so that it can end on another replica.
type attempt struct {
	access.Attempt
	Next  string
	Until time.Time
}

func (v *visit) beginSignIn() error {
	callback := v.origin()
	callback.Path = "/signin/callback"
	a := attempt{Next: v.next(), Until: time.Now().Add(attemptLife), Attempt: access.Attempt{Issuer: chi.URLParam(v.r, "issuer"),
		State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Callback: callback.String()}}
	address, err := v.Keeper.Rules().Begin(v.ctx, a.Attempt)
	if err != nil {
		return v.turnAway(err)
	}
	data, _ := json.Marshal(a) // it holds only text and a time
	http.SetCookie(v.w, v.cookie(attemptCookie, v.Store.Wrap(attemptCookie, data), attemptLife))
	return v.redirect(address)
}

func (v *visit) finishSignIn() error {
	var a attempt
	data, err := v.Store.Unwrap(attemptCookie, v.cookieValue(attemptCookie))
	if err != nil || json.Unmarshal(data, &a) != nil || a.State != v.field("state") || time.Now().After(a.Until) {
		return v.turnAway(errors.New("this sign-in was not begun here, or took too long; start it again"))
	}
	http.SetCookie(v.w, v.cookie(attemptCookie, "", 0))
	if refusal := v.field("error"); refusal != "" {
		return v.turnAway(errors.New("the issuer refused: " + cmp.Or(v.field("error_description"), refusal)))
	}
	identity, err := v.Keeper.Rules().Finish(v.ctx, a.Attempt, v.field("code"))
	return v.start(identity, err, a.Next)
}

func (v *visit) signOut() error {
	if err := v.Store.EndSession(v.ctx, v.secret); err != nil {
		return err
	}
	http.SetCookie(v.w, v.cookie(sessionCookie, "", 0))
	return v.redirect("/signin")
}

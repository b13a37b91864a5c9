package arm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// CodeAlreadySo is the error of an action that had nothing to do.
const CodeAlreadySo = "platform_already_so"

// fault covers ARM's four error shapes: {error:{code}}, a bare {code}, the
// capitalised {Code} (field names match in any case), and {title,errors}.
type fault struct {
	Error       *fault
	Code        string
	Message     string
	Details     []fault
	Title       string
	ErrorEntity struct{ ExtendedCode string }
	Errors      map[string][]string
}

// parseFault returns what it can make out, which may be nothing.
func parseFault(body []byte) fault {
	var f fault
	_ = json.Unmarshal(body, &f) // a field of another type leaves the rest filled in
	if f.Error != nil {
		return *f.Error
	}
	return f
}

func (f fault) String() string {
	parts := []string{f.Message, f.Title}
	if f.Code != "" {
		parts[0] = strings.TrimSuffix(f.Code+": "+f.Message, ": ")
	}
	for _, field := range slices.Sorted(maps.Keys(f.Errors)) {
		parts = append(parts, field+": "+strings.Join(f.Errors[field], " "))
	}
	for _, detail := range f.Details {
		parts = append(parts, detail.String())
	}
	// App Service's details only repeat its code and its message.
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool {
		return s == "" || f.Details != nil && (s == f.Code || f.Code != "" && s == f.Message)
	}), " ")
}

var (
	deniedAction   = regexp.MustCompile(`not have (?:authorization|permission) to perform action(?:\(s\))? '([\w./]+)'`)
	plainID        = regexp.MustCompile(`^[\w-]{1,64}$`)
	plainCode      = regexp.MustCompile(`^[A-Za-z]{1,80}$`)
	refusedVersion = regexp.MustCompile(`^(NoRegisteredProviderFound|InvalidApiVersionParameter|InvalidResourceType)$`)
	apiVersion     = regexp.MustCompile(`\d{4}-\d\d-\d\d(-preview)?`)
	// A 409 with any other code is taken to be another write in progress.
	lastingConflict = regexp.MustCompile(`Locked$|DisabledSubscription|MissingSubscriptionRegistration|BeingDeleted`)
)

// failure classes an error reply. ARM's message is kept only where it explains
// a refused write: elsewhere it adds nothing, and whoever made the call may not
// know the secrets that it could quote.
func (r *reply) failure(action string) *remote.Error {
	f := parseFault(r.body)
	summary := fmt.Sprintf("ARM answered %d %s", r.status, cmp.Or(plainCode.FindString(f.Code), http.StatusText(r.status)))
	explained := summary
	if text := f.String(); r.method != http.MethodGet && text != "" {
		explained = fmt.Sprintf("ARM answered %d %s", r.status, text)
	}
	e := func(class remote.Class, code, detail string) *remote.Error {
		return &remote.Error{Class: class, Code: code, Detail: detail, RetryAfter: retryAfter(r.header), CorrelationID: correlationID(r.header)}
	}
	switch status := r.status; {
	case f.offeredVersions() != "":
		return e(remote.Rejected, remote.CodeRejected, fmt.Sprintf("%s: it does not take this api-version; for Container Apps, set AMEND_ARM_API_VERSION to one that it offers: %s", summary, f.offeredVersions()))
	case status == http.StatusUnauthorized:
		return e(remote.Transient, remote.CodeSignIn, summary+"; check that Amend signs in to the subscription's tenant")
	case f.Code == "ContainerAppSecretInUse": // by a revision that is on its way out, since any other is found beforehand
		return e(remote.Transient, remote.CodeBusy, explained)
	case status == http.StatusForbidden && f.Code == "RequestDisallowedByPolicy":
		return e(remote.Rejected, remote.CodeRejected, explained)
	case status == http.StatusForbidden:
		if match := deniedAction.FindStringSubmatch(f.Message); match != nil {
			action, explained = match[1], summary
		}
		return e(remote.Denied, remote.CodeForbidden, fmt.Sprintf(needsAction+" (%s)", action, explained))
	case status == http.StatusNotFound:
		return e(remote.Denied, remote.CodeNotFound, summary+"; check the subscription, the resource group and the name")
	case status == http.StatusConflict && lastingConflict.MatchString(f.Code):
		return e(remote.Denied, "platform_locked", explained)
	case status == http.StatusConflict && strings.HasSuffix(f.Code, "AlreadyInRequestedState"):
		return e(remote.Rejected, CodeAlreadySo, summary)
	case status == http.StatusConflict:
		return e(remote.Transient, remote.CodeBusy, summary+": another write is in progress")
	case status == http.StatusPreconditionFailed:
		return e(remote.Transient, remote.CodeBusy, summary+": someone else wrote first")
	case status == http.StatusTooManyRequests && isLock(r.body):
		return e(remote.Transient, remote.CodeBusy, "ARM answered 429: another operation has the site locked")
	case status == http.StatusTooManyRequests:
		return e(remote.Transient, remote.CodeThrottled, summary+": the subscription is being throttled")
	case status == http.StatusRequestTimeout, status >= 500:
		return e(remote.Uncertain, remote.CodeUnavailable, summary)
	case status >= 400:
		return e(remote.Rejected, remote.CodeRejected, explained)
	}
	return e(remote.Uncertain, remote.CodeUnavailable, summary+", which was not expected")
}

// offeredVersions returns the api-versions that ARM would take, if it has refused the call's.
func (f fault) offeredVersions() string {
	if !refusedVersion.MatchString(f.Code) {
		return ""
	}
	return strings.Join(apiVersion.FindAllString(f.Message[max(strings.Index(f.Message, "supported"), 0):], -1), ", ")
}

// isLock reports whether a 429 is App Service's word for a site that is busy, which has nothing to do with the subscription's limits.
func isLock(body []byte) bool {
	return slices.ContainsFunc(parseFault(body).Details, func(f fault) bool { return f.ErrorEntity.ExtendedCode == "59206" })
}

// retryAfter reads seconds or a date, and returns at most an hour.
func retryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	var wait time.Duration
	if seconds, err := strconv.ParseInt(text, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(text); err == nil {
		wait = time.Until(at)
	}
	return min(max(wait, 0), time.Hour)
}

func correlationID(h http.Header) string {
	return plainID.FindString(h.Get("x-ms-correlation-request-id"))
}

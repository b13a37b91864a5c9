package arm

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"

	"github.com/amend/amend/internal/remote"
)

// An operation is stored as one of these prefixes and an address. azcore's
// poller is not used because it ends with a read of its own and follows any host.
const (
	viaStatus   = "status "   // Azure-AsyncOperation: 200 with a status field
	viaLocation = "location " // Location: 202 until it is done
)

// A Write is sent once, and not after NotAfter.
type Write struct {
	Call
	Method   string
	Body     []byte
	IfMatch  string
	NotAfter time.Time
}

// Accepted is ARM's answer to a write that it has taken.
type Accepted struct {
	remote.Progress
	Status int
	ETag   string
}

// Write sends one.
func (c *Client) Write(ctx context.Context, w Write) (Accepted, error) {
	attempt := &attempt{notAfter: w.NotAfter}
	reply, err := c.send(withAttempt(ctx, attempt), w.Method, c.address(w.Call), func(req *policy.Request) error {
		if w.IfMatch != "" {
			req.Raw().Header.Set("If-Match", w.IfMatch)
		}
		return req.SetBody(streaming.NopCloser(bytes.NewReader(w.Body)), "application/json")
	})
	if err != nil {
		failure := remote.AsError(err)
		if failure.Class == remote.Uncertain && !attempt.began.Load() {
			failure.Class = remote.Transient
		}
		return Accepted{}, failure
	}
	if reply.status < 200 || reply.status > 299 {
		return Accepted{}, reply.failure(w.Action)
	}
	progress := remote.Progress{RetryAfter: retryAfter(reply.header), CorrelationID: correlationID(reply.header)}
	// The status address comes first because only it gives a failure's message.
	if address := reply.header.Get("Azure-AsyncOperation"); c.owns(address) {
		progress.Operation = viaStatus + address
	} else if address := reply.header.Get("Location"); c.owns(address) {
		progress.Operation = viaLocation + address
	}
	return Accepted{Progress: progress, Status: reply.status, ETag: reply.header.Get("ETag")}, nil
}

// Poll asks once about an operation that a write began.
func (c *Client) Poll(ctx context.Context, operation string) (remote.Progress, error) {
	address, byStatus := strings.CutPrefix(operation, viaStatus)
	reply, err := c.send(ctx, http.MethodGet, strings.TrimPrefix(address, viaLocation), nil)
	if err != nil {
		return remote.Progress{}, err
	}
	const action = "Microsoft.App/locations/*/read"
	progress := remote.Progress{Operation: operation, RetryAfter: retryAfter(reply.header)}
	switch {
	case reply.status == http.StatusAccepted:
		if next := reply.header.Get("Location"); !byStatus && c.owns(next) {
			progress.Operation = viaLocation + next
		}
	case byStatus:
		var result struct {
			Status string `json:"status"`
		}
		if err := reply.decode(action, &result); err != nil {
			return progress, err
		}
		progress.Done, progress.Failure = outcome(result.Status, reply.body)
	case reply.status == http.StatusOK || reply.status == http.StatusNoContent:
		// The body is the resource, or a status where the provider sends one instead.
		var result struct {
			Status     string `json:"status"`
			Properties struct {
				ProvisioningState string `json:"provisioningState"`
			} `json:"properties"`
		}
		_ = reply.decode(action, &result) // an empty body is a success too
		_, progress.Failure = outcome(cmp.Or(result.Status, result.Properties.ProvisioningState), reply.body)
		progress.Done = true
	default:
		// Here an error can be the poll's own or the operation's result.
		if failure := reply.failure(action); failure.Class != remote.Rejected {
			return progress, failure
		}
		progress.Done, progress.Failure = outcome("Failed", reply.body)
	}
	return progress, nil
}

// outcome reads an operation's status. Any name but the three final ones means it is running.
func outcome(status string, body []byte) (done bool, failure string) {
	switch strings.ToLower(status) {
	case "succeeded":
		return true, ""
	case "failed", "canceled", "cancelled":
		return true, cmp.Or(parseFault(body).String(), "the operation ended as "+status+", and ARM gave no reason")
	}
	return false, ""
}

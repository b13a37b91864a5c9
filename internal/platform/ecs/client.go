package ecs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	sdk "github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/remote"
)

// The actions that Amend uses.
const (
	listServices       = "ListServices"
	describeServices   = "DescribeServices"
	describeDefinition = "DescribeTaskDefinition"
	listTasks          = "ListTasks"
	describeTasks      = "DescribeTasks"
	registerDefinition = "RegisterTaskDefinition"
	updateService      = "UpdateService"
)

const (
	callTimeout  = 20 * time.Second
	maxReplySize = 8 << 20
)

// A request has the fields of every action but registering.
type request struct {
	Cluster            string   `json:"cluster,omitzero"`
	Service            string   `json:"service,omitzero"`
	Services           []string `json:"services,omitzero"`
	ServiceName        string   `json:"serviceName,omitzero"`
	TaskDefinition     string   `json:"taskDefinition,omitzero"`
	ForceNewDeployment bool     `json:"forceNewDeployment,omitzero"`
	Tasks              []string `json:"tasks,omitzero"`
	DesiredStatus      string   `json:"desiredStatus,omitzero"`
	Include            []string `json:"include,omitzero"`
	MaxResults         int      `json:"maxResults,omitzero"`
	NextToken          string   `json:"nextToken,omitzero"`
}

var withTags = []string{"TAGS"}

// A client calls ECS in one region of one account. It never repeats a call by itself.
type client struct {
	options sdk.Options
	budget  *budget
}

func newClient(config aws.Config, name, region string) *client {
	config.Region = region
	return &client{options: sdk.NewFromConfig(config).Options(), budget: newBudget(name)}
}

func (c *client) call(ctx context.Context, action string, in, out any) error {
	_, err := c.callBy(ctx, time.Time{}, action, in, out)
	return err
}

// callBy sends nothing after notAfter, unless that is zero. It returns the request's id.
func (c *client) callBy(ctx context.Context, notAfter time.Time, action string, in, out any) (id string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.budget.take(ctx, action); err != nil {
		return "", err
	}
	req, err := c.signed(ctx, action, in)
	if err != nil {
		return "", err
	} else if !notAfter.IsZero() && time.Now().After(notAfter) {
		return "", remote.Late()
	}
	resp, err := c.options.HTTPClient.Do(req)
	if err != nil {
		return "", unanswered(action, "ECS did not answer "+action+": "+err.Error())
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplySize))
	if id = resp.Header.Get("X-Amzn-Requestid"); err == nil && resp.StatusCode != http.StatusOK {
		failure := c.failure(action, resp, body)
		failure.CorrelationID = id
		return id, failure
	} else if err != nil || json.Unmarshal(body, out, jsontext.AllowInvalidUTF8(true)) != nil { // the decoder's words could quote a value
		return id, unanswered(action, "ECS's answer to "+action+" could not be read")
	}
	return id, memory.Charge(ctx, len(body))
}

func (c *client) signed(ctx context.Context, action string, in any) (*http.Request, error) {
	o := c.options
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, sdk.EndpointParameters{Region: &o.Region, Endpoint: o.BaseEndpoint,
		UseFIPS: new(o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled), UseDualStack: new(o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled)})
	if err != nil {
		return nil, &remote.Error{Class: remote.Denied, Code: remote.CodeUnavailable, Detail: "the AWS settings give no address for ECS: " + err.Error()}
	}
	body, err := json.Marshal(in, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(endpoint.URI.String(), "/")+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonEC2ContainerServiceV20141113."+action)
	credentials, err := o.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, cannotSignIn(err)
	}
	sum := sha256.Sum256(body)
	return req, v4.NewSigner().SignHTTP(ctx, credentials, req, hex.EncodeToString(sum[:]), "ecs", o.Region, time.Now())
}

func cannotSignIn(err error) *remote.Error {
	return &remote.Error{Class: remote.Transient, Code: remote.CodeSignIn, Detail: "Amend has no AWS credentials: " + err.Error()}
}

// unanswered is Uncertain only for an update, since a revision that no service runs changes nothing.
func unanswered(action, detail string) *remote.Error {
	if action == updateService {
		return &remote.Error{Class: remote.Uncertain, Code: remote.CodeUnavailable, Detail: detail}
	}
	return &remote.Error{Class: remote.Transient, Code: remote.CodeUnavailable, Detail: detail}
}

// failure goes by the error's type, since ECS answers 400 to nearly everything.
func (c *client) failure(action string, resp *http.Response, body []byte) *remote.Error {
	var reply struct {
		Type    string `json:"__type"`
		Message string `json:"message,case:ignore"`
	}
	_ = json.Unmarshal(body, &reply) // a proxy's page has neither
	kind, _, _ := strings.Cut(cmp.Or(reply.Type, resp.Header.Get("X-Amzn-Errortype"), resp.Status), ":")
	reply.Message, _, _ = strings.Cut(reply.Message, "\n") // a signature's error goes on to quote the request, with its session token
	kind = kind[strings.LastIndex(kind, "#")+1:]
	e := &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: strings.TrimSuffix(fmt.Sprintf("ECS answered %s with %s: %s", action, kind, reply.Message), ": ")}
	switch {
	case strings.Contains(kind, "Throttl") || kind == "RequestLimitExceeded" || resp.StatusCode == http.StatusTooManyRequests:
		e.Class, e.Code, e.RetryAfter = remote.Transient, remote.CodeThrottled, c.budget.drain(action)
	case resp.StatusCode >= http.StatusInternalServerError || kind == "ServerException":
		return unanswered(action, e.Detail)
	case strings.Contains(reply.Message, "Too many concurrent attempts"): // to register in one family
		e.Class, e.Code = remote.Transient, remote.CodeBusy
	case strings.Contains(kind, "ExpiredToken") || strings.Contains(kind, "Signature") || kind == "UnrecognizedClientException":
		if cache, ok := c.options.Credentials.(*aws.CredentialsCache); ok {
			cache.Invalidate()
		}
		e.Class, e.Code = remote.Transient, remote.CodeSignIn
	case strings.HasPrefix(kind, "AccessDenied") || resp.StatusCode == http.StatusForbidden:
		e.Class, e.Code = remote.Denied, remote.CodeForbidden
	case kind == "ClusterNotFoundException" || kind == "ServiceNotFoundException" || kind == "ServiceNotActiveException":
		e.Class, e.Code = remote.Denied, remote.CodeNotFound
	}
	return e
}

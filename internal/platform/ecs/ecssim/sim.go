// Package ecssim is a simulated Amazon ECS with one cluster, for tests and the sandbox. It follows the API reference,
// and has not been compared with the real thing. It throttles, reorders variables, and can lag, fail and roll back.
package ecssim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/time/rate"
)

const (
	prefix = "arn:aws:ecs:eu-west-1:111122223333:"
	// Cluster is the ARN of the one that there is.
	Cluster = prefix + "cluster/shop"
)

// ARN returns a service's.
func ARN(name string) string { return prefix + "service/shop/" + name }

// Config reaches a simulator at an address, and nothing else.
func Config(url string) *aws.Config {
	return &aws.Config{Region: "eu-west-1", BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider("simulated", "simulated", "")}
}

// Options say how a Sim behaves.
type Options struct {
	// Step is how long a task takes to start, and then to become healthy or to fail. The default is 50 ms.
	Step time.Duration
	// Fate says what becomes of a task with these variables. Nil means that all are healthy.
	Fate func(env map[string]string) Fate
	// NewRollbacks has the circuit breaker start a new deployment, where otherwise it makes the old one primary again.
	NewRollbacks bool
	// Silent leaves out the events, the reasons and a failed deployment that has been replaced, so that only the revision shows a rollback.
	Silent bool
}

// A Fault is what goes wrong with one call.
type Fault struct {
	// Type is that of the error. With After, the call takes effect first.
	Type  string
	After bool
	// Lag has a service described as it was that long ago.
	Lag time.Duration
}

// A Sim serves ECS, and as much of STS and IAM as says who may do what.
type Sim struct {
	opts      Options
	mu        sync.Mutex
	families  map[string][]*revision
	services  map[string]*service
	buckets   map[string]*rate.Limiter
	calls     map[string]int
	withheld  []string
	intercept func(action string) *Fault
	serial    int
}

// New returns one with no services.
func New(opts Options) *Sim {
	opts.Step = cmp.Or(opts.Step, 50*time.Millisecond)
	serviceReads, taskReads := rate.NewLimiter(20, 100), rate.NewLimiter(20, 100)
	return &Sim{opts: opts, families: map[string][]*revision{}, services: map[string]*service{}, calls: map[string]int{}, buckets: map[string]*rate.Limiter{
		"ListServices": serviceReads, "DescribeServices": serviceReads, "ListTasks": taskReads, "DescribeTasks": taskReads,
		"DescribeTaskDefinition": rate.NewLimiter(20, 50), "RegisterTaskDefinition": rate.NewLimiter(1, 20), "UpdateService": rate.NewLimiter(5, 50)}}
}

// lock also brings the services up to the present.
func (s *Sim) lock() (unlock func()) {
	s.mu.Lock()
	for _, service := range s.services {
		s.advance(service, time.Now())
	}
	return s.mu.Unlock
}

// Intercept has each call of ECS's put to a function first, which may use the Sim.
func (s *Sim) Intercept(f func(action string) *Fault) {
	defer s.lock()()
	s.intercept = f
}

// Withhold takes rights away, such as ecs:UpdateService, and gives all others back.
func (s *Sim) Withhold(rights ...string) {
	defer s.lock()()
	s.withheld = rights
}

// Calls counts those of an action that were served, or with "Throttled" those that came too fast.
func (s *Sim) Calls(action string) int {
	defer s.lock()()
	return s.calls[action]
}

type refusal struct {
	Type    string `json:"__type"`
	Message string `json:"message"`
}

func (r *refusal) Error() string { return r.Type + ": " + r.Message }

func (s *Sim) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	action, isECS := strings.CutPrefix(req.Header.Get("X-Amz-Target"), "AmazonEC2ContainerServiceV20141113.")
	if !isECS {
		s.serveIdentity(w, req)
		return
	}
	body, _ := io.ReadAll(req.Body) // one that is cut short is malformed
	unlock := s.lock()
	intercept, fault := s.intercept, &Fault{}
	if unlock(); intercept != nil {
		fault = cmp.Or(intercept(action), fault)
	}
	defer s.lock()()
	var reply any
	switch {
	case !strings.Contains(req.Header.Get("Authorization"), "/eu-west-1/ecs/aws4_request") || req.Header.Get("Content-Type") != "application/x-amz-json-1.1":
		reply = &refusal{"InvalidSignatureException", "The request is not signed for this service."}
	case slices.Contains(s.withheld, "ecs:"+action):
		reply = &refusal{"AccessDeniedException", "User: " + caller + " is not authorized to perform: ecs:" + action}
	case s.buckets[action] == nil:
		reply = &refusal{"UnknownOperationException", action}
	case !s.buckets[action].Allow():
		s.calls["Throttled"]++
		reply = &refusal{"ThrottlingException", "Rate exceeded"}
	case fault.Type == "" || fault.After:
		s.calls[action]++
		reply = s.serve(action, body, fault.Lag)
	}
	if fault.Type != "" {
		reply = &refusal{fault.Type, "A simulated fault."}
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	w.Header().Set("X-Amzn-Requestid", fmt.Sprint("request-", s.next()))
	if r, refused := reply.(*refusal); refused && r.Type == "ServerException" {
		w.WriteHeader(http.StatusInternalServerError)
	} else if refused {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(reply) // the caller may have gone
}

func (s *Sim) next() int {
	s.serial++
	return s.serial
}

const caller = "arn:aws:sts::111122223333:assumed-role/amend/server"

func (s *Sim) serveIdentity(w http.ResponseWriter, req *http.Request) {
	defer s.lock()()
	req.Body = http.MaxBytesReader(w, req.Body, 1<<20)
	action, result := "GetCallerIdentity", "<Arn>"+caller+"</Arn>"
	if req.FormValue("Action") == "SimulatePrincipalPolicy" {
		decision := "allowed"
		if slices.Contains(s.withheld, "iam:SimulatePrincipalPolicy") || req.FormValue("PolicySourceArn") != "arn:aws:iam::111122223333:role/amend" {
			w.WriteHeader(http.StatusForbidden)
		} else if slices.Contains(s.withheld, req.FormValue("ActionNames.member.1")) {
			decision = "implicitDeny"
		}
		action, result = "SimulatePrincipalPolicy", "<EvaluationResults><member><EvalDecision>"+decision+"</EvalDecision></member></EvaluationResults>"
	}
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
}

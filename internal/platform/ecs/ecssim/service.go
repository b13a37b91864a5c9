package ecssim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Fate is what becomes of a task.
type Fate int

// The fates.
const (
	Healthy Fate = iota
	FailsToStart
	Exits
	FailsItsCheck
	// ExitsLater lasts until its deployment is complete, and for a few steps more.
	ExitsLater
	// StaysUnchecked runs, and its health is never known, as in a long start period.
	StaysUnchecked
)

// A Service is one to add.
type Service struct {
	Name string
	// Definition is a request to register one.
	Definition string
	Tags       map[string]string
	// Breaker turns on the circuit breaker, with rollback. Controller is CODE_DEPLOY, EXTERNAL or empty.
	Breaker    bool
	Controller string
	// Classic leaves out the state of deployments, as behind a Classic Load Balancer.
	Classic bool
}

type service struct {
	Service
	desired int
	// deployments has the primary one first. deployed counts those that UpdateService has started.
	deployments []*deployment
	deployed    int
	tasks       []*task
	events      []object
	stepped     time.Time
	past        []view
}

type view struct {
	since  time.Time
	fields object
}

type deployment struct {
	ID         string  `json:"id"`
	Status     string  `json:"status"`
	Definition string  `json:"taskDefinition"`
	Running    int     `json:"runningCount"`
	Failed     int     `json:"failedTasks"`
	State      string  `json:"rolloutState,omitempty"`
	Reason     string  `json:"rolloutStateReason,omitempty"`
	CreatedAt  float64 `json:"createdAt"`
	UpdatedAt  float64 `json:"updatedAt"`
}

type task struct {
	ARN        string   `json:"taskArn"`
	Definition string   `json:"taskDefinitionArn"`
	StartedBy  string   `json:"startedBy"`
	Status     string   `json:"lastStatus"`
	Desired    string   `json:"desiredStatus"`
	Health     string   `json:"healthStatus"`
	StopCode   string   `json:"stopCode,omitempty"`
	Reason     string   `json:"stoppedReason,omitempty"`
	CreatedAt  float64  `json:"createdAt"`
	Containers []object `json:"containers"`
	age        int
}

func (v *service) primary() *deployment { return v.deployments[0] }

// Add makes a service that runs two tasks and has been steady for a while, and returns its ARN.
func (s *Sim) Add(spec Service) (string, error) {
	defer s.lock()()
	r, refused := s.register([]byte(spec.Definition))
	if refused != nil {
		return "", refused
	}
	v := &service{Service: spec, desired: 2, stepped: time.Now().Add(-20 * s.opts.Step)}
	s.deploy(v, r.arn, v.stepped)
	s.advance(v, time.Now())
	s.services[ARN(spec.Name)], v.past = v, v.past[len(v.past)-1:]
	return ARN(spec.Name), nil
}

// Deploy registers a definition and updates a service to it, as a pipeline does. With no service it only registers.
func (s *Sim) Deploy(arn, definition string) error {
	defer s.lock()()
	r, refused := s.register([]byte(definition))
	if refused != nil {
		return refused
	} else if arn != "" {
		s.deploy(s.services[arn], r.arn, time.Now())
	}
	return nil
}

// Scale sets a service's desired count.
func (s *Sim) Scale(arn string, count int) {
	defer s.lock()()
	s.services[arn].desired = count
}

// Interrupt takes the Spot capacity of a service's tasks away.
func (s *Sim) Interrupt(arn string) {
	defer s.lock()()
	for _, t := range s.services[arn].tasks {
		t.stop("SpotInterruption", "Your Spot Task was interrupted.", 137)
	}
}

// Running returns the variables of the revision that a service names, that revision with its tags, and how many deployments UpdateService has started.
func (s *Sim) Running(arn string) (env map[string]string, definition []byte, deployments int) {
	defer s.lock()()
	r := s.revision(s.services[arn].primary().Definition)
	definition, _ = json.Marshal(r.describe(true)) // it came from JSON
	return maps.Clone(r.env), definition, s.services[arn].deployed
}

func (s *Sim) deploy(v *service, definition string, now time.Time) {
	v.deployments = slices.Insert(v.deployments, 0, &deployment{ID: fmt.Sprint("ecs-svc/", s.next()), Definition: definition, State: "IN_PROGRESS", CreatedAt: seconds(now), UpdatedAt: seconds(now)})
	s.record(v, now)
}

func (t *task) stop(code, reason string, exitCode int) {
	if t.Desired == "RUNNING" {
		t.Desired, t.Status, t.StopCode, t.Reason, t.Containers = "STOPPED", "STOPPED", code, reason, []object{{"name": "app", "exitCode": exitCode}}
	}
}

// advance takes the steps that are due. After a long time with no call it leaves most of them out.
func (s *Sim) advance(v *service, now time.Time) {
	if earliest := now.Add(-100 * s.opts.Step); v.stepped.Before(earliest) {
		v.stepped = earliest
	}
	for v.stepped.Add(s.opts.Step).Before(now) {
		v.stepped = v.stepped.Add(s.opts.Step)
		s.schedule(v, s.runTasks(v), v.stepped)
		s.record(v, v.stepped)
	}
}

// runTasks has each task come one step nearer to its fate, and returns those of the primary deployment that have not stopped.
func (s *Sim) runTasks(v *service) (live []*task) {
	d := v.primary()
	for _, t := range v.tasks {
		if t.Desired == "STOPPED" {
			continue
		}
		fate := Healthy
		if s.opts.Fate != nil {
			fate = s.opts.Fate(s.revision(t.Definition).env)
		}
		switch t.age, t.Status = t.age+1, "RUNNING"; {
		case fate == FailsToStart:
			t.stop("TaskFailedToStart", "ResourceInitializationError: unable to pull secrets or registry auth", 0)
		case t.age < 2 || fate == StaysUnchecked:
		case fate == Exits || fate == ExitsLater && t.age > 20:
			t.stop("EssentialContainerExited", "Essential container in task exited", 1)
			t.Containers[0]["reason"] = "it crashed"
		case fate == FailsItsCheck:
			t.stop("ServiceSchedulerInitiated", "Task failed container health checks", 143)
		default:
			t.Health = "HEALTHY"
		}
		if t.StartedBy == d.ID && t.Desired == "STOPPED" {
			d.Failed++
		} else if t.StartedBy == d.ID {
			live = append(live, t)
		}
	}
	return live
}

// schedule starts and stops tasks, and completes or fails the primary deployment.
func (s *Sim) schedule(v *service, live []*task, now time.Time) {
	d := v.primary()
	switch sound := !slices.ContainsFunc(live, func(t *task) bool { return t.Health != "HEALTHY" }); {
	case d.State == "FAILED":
		s.goBack(v, now)
	case d.State == "IN_PROGRESS" && v.Breaker && d.Failed >= 3:
		d.State, d.Reason, d.UpdatedAt = "FAILED", "ECS deployment circuit breaker: tasks failed to start.", seconds(now)
	case len(live) < v.desired:
		for range v.desired - len(live) {
			v.tasks = append(v.tasks, &task{ARN: fmt.Sprintf("%stask/shop/%032x", prefix, s.next()), Definition: d.Definition, StartedBy: d.ID,
				Status: "PENDING", Desired: "RUNNING", Health: "UNKNOWN", CreatedAt: seconds(now)})
		}
		v.tasks = slices.DeleteFunc(v.tasks, func(t *task) bool { return t.Desired == "STOPPED" && t.CreatedAt < seconds(now.Add(-300*s.opts.Step)) })
	case len(live) > v.desired:
		live[0].stop("ServiceSchedulerInitiated", "Scaling activity initiated by deployment "+d.ID, 143)
	case sound && d.State == "IN_PROGRESS":
		for _, t := range v.tasks {
			if t.StartedBy != d.ID {
				t.stop("ServiceSchedulerInitiated", "Scaling activity initiated by deployment "+d.ID, 143)
			}
		}
		v.deployments, d.Failed = v.deployments[:1], 0
		d.State, d.Reason, d.UpdatedAt = "COMPLETED", "ECS deployment "+d.ID+" completed.", seconds(now)
		v.tell(now, "has reached a steady state.")
	}
}

func (s *Sim) goBack(v *service, now time.Time) {
	i := slices.IndexFunc(v.deployments, func(d *deployment) bool { return d.State == "COMPLETED" })
	if i < 0 {
		return
	}
	old := v.deployments[i]
	if s.opts.NewRollbacks {
		s.deploy(v, old.Definition, now)
	} else {
		v.deployments = slices.Insert(slices.Delete(v.deployments, i, i+1), 0, old)
	}
	d := v.primary()
	d.State, d.Reason, d.UpdatedAt = "IN_PROGRESS", "ECS deployment circuit breaker: rolling back to deploymentId "+old.ID+".", seconds(now)
	v.tell(now, "rolling back to deployment "+old.ID+".")
}

func (v *service) tell(now time.Time, what string) {
	v.events = append([]object{{"createdAt": seconds(now), "message": "(service " + v.Name + ") " + what}}, v.events[:min(len(v.events), 99)]...)
}

// record keeps what DescribeServices would give now, for as long as a read can lag.
func (s *Sim) record(v *service, now time.Time) {
	var deployments []deployment
	for i, own := range v.deployments {
		d := *own
		if d.Status = "ACTIVE"; i == 0 {
			d.Status = "PRIMARY"
		} else if s.opts.Silent && d.State == "FAILED" {
			continue
		}
		for _, t := range v.tasks {
			if t.StartedBy == d.ID && t.Status == "RUNNING" {
				d.Running++
			}
		}
		if v.Classic {
			d.State = ""
		}
		if v.Classic || s.opts.Silent {
			d.Reason = ""
		}
		deployments = append(deployments, d)
	}
	tags := []object{}
	for key, value := range v.Tags {
		tags = append(tags, object{"key": key, "value": value})
	}
	fields := object{"serviceArn": ARN(v.Name), "serviceName": v.Name, "clusterArn": Cluster, "status": "ACTIVE", "taskDefinition": v.primary().Definition,
		"desiredCount": v.desired, "deployments": deployments, "events": v.events, "tags": tags, "deploymentController": object{"type": cmp.Or(v.Controller, "ECS")},
		"deploymentConfiguration": object{"deploymentCircuitBreaker": object{"enable": v.Breaker, "rollback": v.Breaker}}}
	if s.opts.Silent {
		delete(fields, "events")
	}
	v.past = append(v.past[max(len(v.past)-200, 0):], view{now, fields})
}

func (v *service) asOf(then time.Time) object {
	i := len(v.past) - 1
	for i > 0 && v.past[i].since.After(then) {
		i--
	}
	return maps.Clone(v.past[i].fields)
}

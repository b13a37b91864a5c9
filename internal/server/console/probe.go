package console

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// A timing is one of a probe's numbers.
type timing struct {
	// field is the API's name for it, and noun says the same in words.
	part, label, field, noun string
	least                    int64
	of                       func(*workload.Probe) **int32
}

var timings = []timing{
	{"delay", "First check after (s)", "initialDelaySeconds", "delay of the first check", 0, func(p *workload.Probe) **int32 { return &p.InitialDelaySeconds }},
	{"period", "Check every (s)", "periodSeconds", "time between checks", 1, func(p *workload.Probe) **int32 { return &p.PeriodSeconds }},
	{"timeout", "Time for an answer (s)", "timeoutSeconds", "time for an answer", 1, func(p *workload.Probe) **int32 { return &p.TimeoutSeconds }},
	{"failures", "Failures in a row", "failureThreshold", "number of failures", 1, func(p *workload.Probe) **int32 { return &p.FailureThreshold }},
	{"successes", "Passes to recover", "successThreshold", "number of passes", 1, func(p *workload.Probe) **int32 { return &p.SuccessThreshold }},
}

func (t timing) read(text string, into *workload.Probe) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || n < t.least {
		return fmt.Errorf("%q takes a whole number, at least %d", t.label, t.least)
	}
	*t.of(into) = new(int32(n))
	return nil
}

// meaning says in words what a probe's numbers come to.
func meaning(name string, probe *workload.Probe) string {
	p := probe.WithTimings()
	delay := int64(*p.InitialDelaySeconds)
	failing := int64(p.TimeToFail().Seconds()) - delay
	switch name {
	case workload.Liveness:
		return fmt.Sprintf("Checked every %d s. The container restarts after about %d s of failures.", *p.PeriodSeconds, failing)
	case workload.Readiness:
		return fmt.Sprintf("Checked every %d s. The replica stops taking traffic after about %d s of failures, and takes it again after about %d s of passes.",
			*p.PeriodSeconds, failing, int64(*p.PeriodSeconds)*int64(*p.SuccessThreshold))
	}
	return fmt.Sprintf("The container has about %d s to start, and restarts if it has not passed by then.", delay+failing)
}

// probeMeaning serves the script, which shows the meaning as the numbers are typed.
func (v *visit) probeMeaning() error {
	var p workload.Probe
	text := ""
	for _, t := range timings {
		if given := v.field(t.part); given != "" && t.read(given, &p) != nil {
			text = sentence(t.read(given, &p).Error())
		}
	}
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(v.w, cmp.Or(text, meaning(v.field("probe"), &p)))
	return nil
}

func portText(p *workload.Probe) string {
	if port := p.Port(); port != nil && *port != (workload.Port{}) {
		return cmp.Or(port.Name, strconv.Itoa(int(port.Number)))
	}
	return ""
}

// probeFields returns the form's parts for a probe, which may be nil.
func probeFields(probe *workload.Probe) map[string]string {
	p := cmp.Or(probe, &workload.Probe{}).WithTimings()
	fields := map[string]string{"check": strings.Join(p.Handlers(), ""), "port": portText(p)}
	if h := p.HTTPGet; h != nil {
		if fields["path"] = *cmp.Or(h.Path, new("/")); strings.EqualFold(*cmp.Or(h.Scheme, new("")), "HTTPS") {
			fields["check"] = "https"
		}
	}
	if p.Exec != nil {
		fields["command"] = commandText(p.Exec.Command)
	}
	for _, t := range timings {
		fields[t.part] = strconv.Itoa(int(**t.of(p)))
	}
	return fields
}

// commandText puts each word on a line, unless that would not read back the same.
func commandText(words []string) string {
	if text := strings.Join(words, "\n"); slices.Equal(commandOf(lines(strings.TrimSpace(text))), words) {
		return text
	}
	list, _ := json.Marshal(words, jsontext.AllowInvalidUTF8(true)) // they are text
	return string(list)
}

// commandOf returns nil for no text, and for a list that is not whole.
func commandOf(text string) (words []string) {
	if strings.HasPrefix(text, `["`) {
		if json.Unmarshal([]byte(text), &words) != nil {
			return nil
		}
		return words
	} else if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

var portName = regexp.MustCompile(`^[a-z0-9-]{0,14}[a-z][a-z0-9-]{0,14}$`)

// probeEntry names only what was touched, so that the rest, masked or not, stays as it is.
func (d draft) probeEntry(s subject, f faults) entry {
	p := &workload.Probe{}
	e := entry{Operation: workload.Operation{Key: s.key(s.name), Set: &workload.Setting{Name: s.name, Probe: p}},
		fields: map[string]string{"": s.field("check"), "port": s.field("port"), "path": s.field("path")}}
	whole := d.touched(s.field("check"))
	for _, t := range timings {
		field := s.field(t.part)
		if e.fields[t.field] = field; d.touched(field) || whole && d[field] != nil && t.least > 0 {
			if err := t.read(d.get(field), p); err != nil {
				f[field] = err.Error()
			}
		}
	}
	if !slices.Contains(workload.ProbeNames, s.name) {
		f[s.field("check")] = "there is no such probe"
	} else if slices.ContainsFunc([]string{"check", "port", "path", "command"}, func(part string) bool { return d.touched(s.field(part)) }) {
		d.readHandler(s, p, f)
	}
	return e
}

func (d draft) readHandler(s subject, p *workload.Probe, f faults) {
	part := func(name string) string { return strings.TrimSpace(d.get(s.field(name))) }
	switch check := part("check"); check {
	case "exec":
		if p.Exec = (&workload.Exec{Command: commandOf(part("command"))}); len(p.Exec.Command) == 0 || part("command") == secret.Redacted {
			f[s.field("command")] = "give the command, one word a line or as a JSON list"
		}
		return
	case "httpGet", "https":
		if p.HTTPGet = (&workload.HTTPGet{}); d.touched(s.field("check")) {
			p.HTTPGet.Scheme = new(map[string]string{"httpGet": "HTTP", "https": "HTTPS"}[check])
		}
		if path := cmp.Or(part("path"), "/"); path != secret.Redacted && (d.touched(s.field("path")) || p.HTTPGet.Scheme != nil) {
			if p.HTTPGet.Path = &path; !strings.HasPrefix(path, "/") {
				f[s.field("path")] = "a path starts with a slash, as in /healthz"
			}
		}
	case "tcpSocket":
		p.TCPSocket = &workload.TCPSocket{}
	case "grpc":
		p.GRPC = &workload.GRPC{}
	default:
		f[s.field("check")] = "choose how it checks"
		return
	}
	if number, err := strconv.ParseUint(part("port"), 10, 16); err == nil && number > 0 {
		p.Port().Number = int32(number)
	} else if p.Port().Name = portName.FindString(part("port")); part("port") != p.Port().Name {
		f[s.field("port")] = "a port is a number from 1 to 65535, or the name of a container's port"
	}
}

// describeProbe puts a probe on one line.
func describeProbe(probe *workload.Probe) string {
	p, text := probe.WithTimings(), ""
	switch f := probeFields(p); {
	case p.Exec != nil:
		text = fmt.Sprintf("run %q", p.Exec.Command)
	case p.HTTPGet != nil:
		text = fmt.Sprintf("%s GET %s%s", map[string]string{"httpGet": "HTTP", "https": "HTTPS"}[f["check"]], strings.TrimSuffix(*cmp.Or(p.HTTPGet.Host, new(""))+":"+f["port"], ":"), f["path"])
		for _, header := range p.HTTPGet.HTTPHeaders {
			text += fmt.Sprintf(" (%s: %s)", header.Name, header.Value)
		}
	case p.TCPSocket != nil:
		text = fmt.Sprintf("TCP %s:%s", *cmp.Or(p.TCPSocket.Host, new("")), f["port"])
	case p.GRPC != nil:
		text = strings.TrimSpace(fmt.Sprintf("gRPC :%s %s", f["port"], *cmp.Or(p.GRPC.Service, new(""))))
	}
	// An operation names only some timings, and the defaults would misstate the rest.
	for i, format := range []string{"after %d s", "every %d s", "timeout %d s", "%d failures", "%d to pass"} {
		if n := *timings[i].of(probe); n != nil {
			text += " · " + fmt.Sprintf(format, *n)
		}
	}
	if grace := probe.TerminationGracePeriodSeconds; grace != nil {
		text += fmt.Sprintf(" · grace %d s", *grace)
	}
	return strings.TrimPrefix(text, " · ")
}

package containerapps

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
)

// At most maxLogs containers are quoted, each for logLines. The events are those of the whole app, so more are asked for.
const maxLogs, logLines, eventLines = 2, 20, 100

// connectionNotice matches the lines that the log stream itself adds.
var connectionNotice = regexp.MustCompile(`^(Connecting to the container|Successfully Connected to container|Kubernetes error happened)`)

// Evidence implements platform.Witness.
func (l *snapshot) Evidence(ctx context.Context) (evidence []remote.Evidence, _ error) {
	if l.state.Revision == "" {
		return nil, nil
	}
	replicas, listErr := l.replicas(ctx)
	var streams []stream
	for _, r := range replicas {
		for _, c := range r.containers() {
			if len(streams) < maxLogs && (c.unready() || c.restarted()) {
				streams = append(streams, stream{source: "log of " + r.nameOf(c), address: c.LogStream, lines: logLines})
				evidence = append(evidence, remote.Evidence{Source: "state of " + r.nameOf(c), Text: c.RunningStateDetails})
			}
		}
	}
	streams = append(streams, stream{source: "events of revision " + l.state.Revision, address: l.resource.Properties.EventStream, lines: eventLines})
	if streams = slices.DeleteFunc(streams, func(s stream) bool { return s.address == "" }); len(streams) == 0 {
		return evidence, listErr
	}
	var token struct {
		Properties struct {
			Token string `json:"token"`
		} `json:"properties"`
	}
	if err := l.adapter.client.Post(ctx, l.adapter.call(l.state.Target, "/getAuthToken", "getAuthToken/action"), &token); err != nil {
		return evidence, err
	}
	logs, errs := make([]remote.Evidence, len(streams)), make([]error, len(streams))
	var reads sync.WaitGroup
	for i, s := range streams {
		reads.Go(func() {
			var body []byte
			body, errs[i] = l.adapter.client.ReadLog(ctx, s.address, token.Properties.Token, s.lines)
			logs[i] = remote.Evidence{Source: s.source, Text: secret.ScrubNote(logText(body, l.state.Revision), []string{token.Properties.Token})}
		})
	}
	reads.Wait()
	return append(logs, evidence...), cmp.Or(listErr, cmp.Or(errs...))
}

type stream struct {
	source, address string
	lines           int
}

// logText reads the JSON lines of a container's log, or of the events, of which it keeps one revision's warnings.
func logText(body []byte, revision string) string {
	var lines []string
	for raw := range bytes.Lines(body) {
		var line struct{ Log, Type, Reason, Msg, RevisionName string }
		switch {
		case json.Unmarshal(raw, &line, jsontext.AllowInvalidUTF8(true)) != nil:
		case line.Log != "" && !connectionNotice.MatchString(line.Log):
			lines = append(lines, strings.TrimRight(line.Log, "\r\n"))
		case strings.EqualFold(line.RevisionName, revision) && line.Type != "Normal":
			lines = append(lines, line.Reason+": "+line.Msg)
		}
	}
	return strings.Join(lines, "\n")
}

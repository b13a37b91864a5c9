package armsim

import (
	"net/http"
	"path"
	"strings"
	"time"
)

// Azure serves logs from a host of their own. Here they are under logsPath, by app and then by revision.
const logsPath, eventStream = "/logs", "events"

// LogToken is the token for logs, which is not one for ARM.
const LogToken = "log-token-4e1f7a9c"

func getAuthToken(r *request, _ *resource) reply {
	return ok(object{"properties": object{"token": LogToken, "expires": r.now.Add(time.Hour).UTC().Format(time.RFC3339)}})
}

func (r *request) logAddress(stream string) string {
	return r.origin() + logsPath + r.resourceID() + "/" + stream
}

func (s *Sim) serveLog(w http.ResponseWriter, r *http.Request) {
	if fault := s.faultFor(r, nil); fault != nil && fault.Lag == 0 {
		fault.serve(w)
		return
	} else if r.Header.Get("Authorization") != "Bearer "+LogToken {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	id, stream := path.Split(strings.TrimPrefix(r.URL.Path, logsPath))
	var lines []object
	s.with(path.Clean(id), func(res *resource, _ time.Time) {
		if stream == eventStream {
			lines = res.events()
		} else {
			lines = res.revision(stream).log()
		}
	})
	for _, line := range lines {
		_, _ = w.Write(append(encode(line), '\n'))
	}
}

func (res *resource) events() []object {
	lines := []object{{"Type": "Normal", "RevisionName": nil, "Reason": "StartingGettingEvents", "Msg": "Connecting to the events collector..."}}
	for _, rev := range res.revisions {
		lines = append(lines, object{"Type": "Normal", "RevisionName": rev.name, "Reason": "ContainerStarted", "Msg": "Started container"})
		if rev.fate.Crash != "" || rev.fate.CrashLoop {
			lines = append(lines, object{"Type": "Warning", "RevisionName": rev.name, "Reason": "ContainerTerminated", "Msg": "A container of " + rev.name + " has ended"})
		}
	}
	return lines
}

// log needs a replica, and tells of a failure inside a reply that succeeds.
func (rev *revision) log() []object {
	lines := []object{{"Log": "Connecting to the container..."}}
	if !rev.active {
		return append(lines, object{"Log": "Kubernetes error happened. Closing the connection."})
	}
	for line := range strings.Lines(rev.fate.Log) {
		lines = append(lines, object{"TimeStamp": rev.starts.UTC().Format(stampLayout), "Log": strings.TrimSuffix(line, "\n")})
	}
	return lines
}

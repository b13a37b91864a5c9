package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/amend/amend/client"
)

// timingFlags make a change one for later, or for a while.
type timingFlags struct {
	At  future   `placeholder:"TIME" help:"Wait until then: the next 02:00 here, a date and time, or how long from now."`
	For lifetime `placeholder:"30m" help:"Have the server revert it this long after it has ended."`
}

func (f timingFlags) timed(req client.ChangeRequest) client.ChangeRequest {
	req.NotBefore, req.ExpiresAfterSeconds = cmp.Or(f.At.at, req.NotBefore), cmp.Or(int(f.For), req.ExpiresAfterSeconds)
	return req
}

// isAhead reports whether something is scheduled, so that a command does not wait for it.
func isAhead(notBefore *time.Time) bool { return notBefore != nil && notBefore.After(time.Now()) }

// A lifetime is in seconds.
type lifetime int

func (l *lifetime) UnmarshalText(text []byte) error {
	length, err := parseLength(string(text))
	if *l = lifetime(length.Seconds()); err != nil || *l < 1 {
		return inputErrorf("give a length of time, such as 30m or 2d")
	}
	return nil
}

type keep struct {
	ID     string `arg:"" help:"A change or a rollout."`
	Reason string `short:"m" help:"Why, for the history."`
}

func (k *keep) Run(s *session) error {
	note := client.Note{Reason: k.Reason}
	if isRollout(k.ID) {
		r, err := client.Decode[client.Rollout](s.amend.KeepRollout(s.ctx, k.ID, note))
		return s.said(r, err, "The changes of "+k.ID+" are kept.")
	}
	c, err := client.Decode[client.Change](s.amend.KeepChange(s.ctx, k.ID, note))
	return s.said(c, err, k.ID+" is kept.")
}

type extend struct {
	keep
	For lifetime `required:"" placeholder:"30m" help:"How long from now it is to last."`
}

func (e *extend) Run(s *session) error {
	body, until := client.Extension{ExpiresAfterSeconds: int(e.For), Reason: e.Reason}, " will be reverted at "+when(time.Now().Add(time.Duration(e.For)*time.Second))+"."
	if isRollout(e.ID) {
		r, err := client.Decode[client.Rollout](s.amend.ExtendRollout(s.ctx, e.ID, body))
		return s.said(r, err, "The changes of "+e.ID+until)
	}
	c, err := client.Decode[client.Change](s.amend.ExtendChange(s.ctx, e.ID, body))
	return s.said(c, err, e.ID+until)
}

func isRollout(id string) bool { return strings.HasPrefix(id, "rol_") }

// said prints what a call has done, or with --json its reply, unless it has failed.
func (s *session) said(reply any, err error, text string) error {
	if err == nil && s.json {
		s.printJSON(reply)
	} else if err == nil {
		s.line(green, "%s", text)
	}
	return err
}

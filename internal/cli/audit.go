package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/cli/audit"
)

type auditVerify struct {
	Checkpoint string `default:"amend-checkpoint.json" placeholder:"FILE" help:"The checkpoint saved earlier. It is replaced by the new one if all is well."`
}

func (a *auditVerify) Run(s *session) error {
	var saved *client.Checkpoint
	if text, err := readText(a.Checkpoint); !errors.Is(err, fs.ErrNotExist) && (err != nil || json.Unmarshal(text, &saved) != nil) {
		return inputErrorf("%s is not a checkpoint that amend saved", a.Checkpoint)
	}
	head, err := client.Decode[client.Checkpoint](s.amend.GetCheckpoint(s.ctx))
	if err != nil {
		return err
	}
	err = audit.Verify(*head, saved, func(after int64) (*client.LeafList, error) {
		if s.live {
			s.progress(fmt.Sprintf("verified %d of %d events", after, head.Size))
		}
		return client.Retry[client.LeafList](s.ctx, func() (*http.Response, error) {
			return s.amend.ListLeaves(s.ctx, &client.ListLeavesParams{After: after, Limit: new(int32(1000))})
		})
	})
	if s.progress(""); errors.Is(err, audit.ErrTampered) {
		s.line(red, "%v", err)
		return exit(exitFailed)
	} else if err != nil {
		return err
	}
	text, _ := json.MarshalIndent(head, "", "  ")
	if err := errors.Join(os.WriteFile(a.Checkpoint+".new", text, 0o644), os.Rename(a.Checkpoint+".new", a.Checkpoint)); err != nil {
		return err
	}
	switch {
	case s.json:
		s.printJSON(head)
	case saved == nil:
		s.line(yellow, "All %d events agree with the server's checkpoint. There was no earlier one to hold it to; keep %s for next time.", head.Size, a.Checkpoint)
	default:
		s.line(green, "All %d events verify, and extend the %d that were checked before.", head.Size, saved.Size)
	}
	return nil
}

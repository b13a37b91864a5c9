package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/terraform"
)

// A server makes the provider's calls. The zero server is that of a provider whose settings are not known yet.
type server struct{ amend *client.Client }

func hasCode(err error, code string) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	return ok && problem.Code == code
}

func (s server) read(ctx context.Context, target string) (terraform.Live, error) {
	if s.amend == nil {
		return terraform.Live{}, errors.New("the provider's settings are not known until apply")
	}
	reply, err := client.Retry[client.LiveTarget](ctx, func() (*http.Response, error) { return s.amend.GetTarget(ctx, target, nil) })
	if err != nil {
		return terraform.Live{}, err
	}
	return terraform.NewLive(reply), nil
}

// apply makes a change and waits for its health gate. The error says why it did
// not succeed, and the change is returned too if it has ended.
func (s server) apply(ctx context.Context, req client.ChangeRequest) (*client.Change, error) {
	accepted, err := s.amend.Submit(ctx, req, nil)
	if err != nil {
		return nil, err
	}
	awaits := accepted.State == client.StateAwaitingApproval
	if awaits {
		announce(ctx, fmt.Sprintf("Amend: %s on %s awaits approval. An approver can run: amend approve %[1]s", accepted.ID, accepted.Target.Name))
	}
	change, err := s.amend.Wait(ctx, accepted.ID)
	switch {
	case err != nil && ctx.Err() != nil && awaits:
		return nil, fmt.Errorf("%s needed approval, and %w", accepted.ID, s.giveUp(ctx, accepted.ID))
	case err != nil && ctx.Err() != nil:
		return nil, s.giveUp(ctx, accepted.ID)
	case err != nil:
		return nil, fmt.Errorf("stopped waiting, but the change carries on (amend show %s): %w", accepted.ID, err)
	case change.Error != nil:
		return change, fmt.Errorf("%s ended %s (%s): %s", change.ID, change.State, change.Error.Code, change.Error.Detail)
	}
	return change, nil
}

// giveUp cancels a change, which would otherwise land with nothing in the state to show for it.
func (s server) giveUp(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	change, err := client.Decode[client.Change](s.amend.CancelChange(ctx, id, nil, client.Note{Reason: "Terraform stopped waiting"}))
	if err != nil {
		return fmt.Errorf("the time ran out or the run was stopped, and %s could not be cancelled: %w", id, err)
	}
	return fmt.Errorf("the time ran out or the run was stopped, so %s was cancelled; it is %s, and anything that it wrote is undone", id, change.State)
}

// diagnose turns a change's end into diagnostics.
func diagnose(diags *diag.Diagnostics, what string, change *client.Change, err error) {
	if err != nil {
		diags.AddError("Amend did not change "+what, err.Error())
	}
	if change != nil {
		for _, w := range change.Warnings {
			diags.AddWarning("Amend: "+w.Code, w.Detail)
		}
	}
}

// announce tells whoever runs Terraform something now. The protocol shows a provider's words only when a call has
// ended, so this writes to Terraform's own standard error, or else to its terminal. A file there would be written over.
func announce(ctx context.Context, text string) {
	tflog.Warn(ctx, text)
	for _, name := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty", "CONOUT$"} {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			continue
		} else if out, err := os.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
			fmt.Fprintln(out, text)
			_ = out.Close()
			return
		}
	}
}

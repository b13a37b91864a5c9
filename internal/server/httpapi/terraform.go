package httpapi

import (
	"context"
	"fmt"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/service"
)

func (h *handlers) DeclareTerraform(ctx context.Context, r DeclareTerraformRequestObject) (DeclareTerraformResponseObject, error) {
	in := service.Ownership{State: r.Body.State, Forget: r.Body.Forget}
	for i, item := range r.Body.Resources {
		if (item.Target == "") == (item.Release == nil) {
			return nil, service.InvalidFields(codeInvalid, service.FieldError{Pointer: fmt.Sprint("/resources/", i), Detail: `give one of "target" and "release"`})
		}
		release := orDefault(item.Release, HelmRelease{})
		in.Owned = append(in.Owned, service.Owned{Resource: owner.Resource{Type: item.Type, Address: item.Address},
			Ref: item.Target, Cluster: release.Cluster, Namespace: release.Namespace, Release: release.Name})
	}
	out, err := h.service.Declare(ctx, caller(ctx), in)
	view := DeclareTerraform200JSONResponse{Items: []DeclaredResource{}, Forgotten: out.Forgotten}
	for i, ref := range out.Refs {
		view.Items = append(view.Items, DeclaredResource{Address: in.Owned[i].Address, Ref: ref, Skipped: out.Skipped[i]})
	}
	return view, err
}

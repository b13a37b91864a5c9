package containerapps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Requests implements platform.Meter. Only the one revision is counted, so the minute in which it began can be taken whole.
func (l *snapshot) Requests(ctx context.Context, since time.Time) (all, failed float64, _ error) {
	if l.resource.Properties.Configuration.Ingress == nil {
		return 0, 0, errors.ErrUnsupported
	}
	filter := fmt.Sprintf("revisionName eq '%s' and statusCodeCategory eq '*'", strings.ReplaceAll(l.state.Revision, "'", "''"))
	totals, err := l.adapter.client.Totals(ctx, l.state.Target.Ref, []string{"Requests"}, filter, since.Truncate(time.Minute))
	for _, total := range totals {
		if all += total.Sum; strings.EqualFold(total.Dimensions["statuscodecategory"], "5xx") {
			failed += total.Sum
		}
	}
	return all, failed, err
}

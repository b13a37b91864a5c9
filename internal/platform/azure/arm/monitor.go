package arm

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// A Total is the sum of one series of an Azure Monitor metric.
type Total struct {
	Metric string
	// Dimensions has the names in lower case.
	Dimensions map[string]string
	Sum        float64
}

// Totals adds up a resource's metrics from the start of a minute until now. A series with no data is left out.
func (c *Client) Totals(ctx context.Context, id string, metrics []string, filter string, minute time.Time) (totals []Total, _ error) {
	now := time.Now()
	if now.Sub(minute) < time.Second {
		return nil, nil
	}
	query := url.Values{"metricnames": {strings.Join(metrics, ",")}, "interval": {"PT1M"}, "aggregation": {"total"},
		"timespan": {minute.UTC().Format(time.RFC3339) + "/" + now.UTC().Format(time.RFC3339)}}
	if filter != "" {
		query.Set("$filter", filter)
	}
	type name struct {
		Value string `json:"value"`
	}
	var reply struct {
		Value []struct {
			Name       name   `json:"name"`
			ErrorCode  string `json:"errorCode"`
			Timeseries []struct {
				Dimensions []struct {
					Name  name   `json:"name"`
					Value string `json:"value"`
				} `json:"metadatavalues"`
				Data []struct {
					Total float64 `json:"total"`
				} `json:"data"`
			} `json:"timeseries"`
		} `json:"value"`
	}
	call := Call{Path: id + "/providers/Microsoft.Insights/metrics", APIVersion: "2018-01-01", Query: query, Action: "Microsoft.Insights/metrics/read"}
	if _, err := c.Get(ctx, call, &reply); err != nil {
		return nil, err
	}
	for _, metric := range reply.Value {
		if metric.ErrorCode != "" && metric.ErrorCode != "Success" {
			return nil, &remote.Error{Class: remote.Transient, Code: remote.CodeUnavailable, Detail: "Azure Monitor answered " + plainCode.FindString(metric.ErrorCode)}
		}
		for _, series := range metric.Timeseries {
			total := Total{Metric: metric.Name.Value, Dimensions: map[string]string{}}
			for _, d := range series.Dimensions {
				total.Dimensions[strings.ToLower(d.Name.Value)] = d.Value
			}
			for _, point := range series.Data {
				total.Sum += point.Total
			}
			totals = append(totals, total)
		}
	}
	return totals, nil
}

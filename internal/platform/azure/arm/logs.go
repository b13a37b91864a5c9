package arm

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/amend/amend/internal/remote"
)

// maxLogBytes bounds what is read of a log.
const maxLogBytes = 256 << 10

// logHosts has, for each cloud's ARM, the hosts that serve its logs.
var logHosts = map[string]*regexp.Regexp{
	"management.azure.com":        regexp.MustCompile(`^[a-z0-9]+\.azurecontainerapps\.dev$`),
	"management.chinacloudapi.cn": regexp.MustCompile(`^[a-z0-9]+\.azurecontainerapps-dev\.cn$`),
}

// ReadLog returns the last lines of a log stream, whose address came in a reply. Its token also
// opens a shell in the app, so it goes only to ARM itself and to the log hosts of ARM's own cloud.
func (c *Client) ReadLog(ctx context.Context, address, token string, lines int) ([]byte, error) {
	u, err := url.Parse(address)
	if err != nil || !c.owns(address) && !c.servesLogs(u) {
		return nil, &remote.Error{Class: remote.Denied, Code: "platform_foreign_address", Detail: "the log's address is not on one of Azure's own log hosts"}
	}
	u.RawQuery = fmt.Sprint("follow=false&output=json&tailLines=", lines)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, unreachable(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := c.plain.Do(req)
	if err != nil {
		return nil, unreachable(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, (&reply{method: http.MethodGet, status: resp.StatusCode, header: resp.Header}).failure("Microsoft.App/containerApps/logstream/action")
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxLogBytes))
	if err != nil {
		return body, unreachable(err)
	}
	return body, nil
}

func (c *Client) servesLogs(u *url.URL) bool {
	hosts := logHosts[strings.ToLower(c.origin.Hostname())]
	return hosts != nil && u.Scheme == "https" && u.User == nil && hosts.MatchString(strings.ToLower(u.Host))
}

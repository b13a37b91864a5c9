package access

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform/azure/appservice"
	"github.com/amend/amend/internal/platform/azure/containerapps"
	"github.com/amend/amend/internal/platform/kubernetes"
	"github.com/amend/amend/internal/remote"
)

var platforms = []remote.Description{containerapps.Description, appservice.Description, kubernetes.Description}

func TestAFaultInTheFileIsReportedWithItsLine(t *testing.T) {
	const gitHub = "issuers: [{name: ci, url: 'https://token.actions.githubusercontent.com', audience: a}]\ngrants:\n"
	for text, want := range map[string]string{
		"grants:\n- role: editor\n  names:\n  # - A":                                                        "line 3 has no value",
		"policies:\n- targets: ['k8s://prod/shop/deployments/**']":                                          "have deployment or",
		"subscribers:\n- {events: [change.finshed]}":                                                        "line 2: events",
		"hooks:\n- change: {tarrget: a}":                                                                    "line 2: change",
		"checks:\n- {name: a, targets: ['**']}":                                                             "line 2: name: give exactly one",
		"checks:\n- name: a\n  http: {url: '{{ host }}/x'}":                                                 "line 3: http/url",
		"checks:\n- name: a\n  errorRate: {max: 5}":                                                         "line 3: errorRate/max",
		"checks:\n- name: a\n  prometheus: {url: 'http://p', query: up}":                                    "max, min or both",
		"checks:\n- name: a\n  prometheus: {url: 'http://p', query: '{{ name }}', max: 1}":                  "within quotes",
		"checks:\n- name: a\n  prometheus: {url: 'http://p', query: up, max: 1, secretEnv: S}":              "must use https",
		"checks:\n- name: a\n  noData: pass":                                                                "line 3: noData",
		"policies:\n- targets: ['/subscriptions/*/resourceGroups/*/providers/Microsoft.Web/sites/a/slots']": "a whole reference",
		"grants: []\ngrnts: []":                                                                             "line 2: field grnts is not known",
		"grants: []\ngrants: []":                                                                            "line 2",
		"\ntokens: [{name: a}]":                                                                             "line 2: sha256",
		"hooks:\n- name: h\n  kind: svn":                                                                    "line 3: kind",
		"policies:\n- targets: [/subscriptions/s]":                                                          "line 2: targets",
		"policies:\n- targets: ['**']\n  freezes:\n  - {days: [fri], timeZone: Mars}":                       "line 4: freezes/0",
		"subscribers:\n- {name: s, url: 'http://portal.example', secretEnv: S}":                             "line 2: url",
		gitHub + "- {who: {issuer: ci, claims: {ref: main}}, role: editor, targets: ['**']}":                "line 3: who: every repository",
		gitHub + "- {who: {issuer: ci, claims: {sub: 'repo:*'}}, role: editor, targets: ['**']}":            "line 3: who: every repository",
		gitHub + "- {who: {issuer: ci, claims: {repository: 'o*/r'}}, role: editor, targets: ['**']}":       "line 3: who: every repository",
	} {
		if _, err := Parse([]byte(text), platforms, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestTheDocumentedFileIsValidHoweverItIsSaved(t *testing.T) {
	page, err := os.ReadFile("../../docs/access.md")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1]), "\n", "\r\n")
	for _, data := range []string{text, "\ufeff" + text, "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"} {
		if rules, err := Parse([]byte(data), platforms, false); err != nil || len(rules.Grants) == 0 {
			t.Error(err)
		}
	}
}

func TestAFreezeFollowsItsZoneAcrossMidnightAndSummerTime(t *testing.T) {
	weekend := Freeze{Days: []string{"Fri"}, From: "17:00", To: "08:00", TimeZone: "Europe/Berlin"}
	holiday := Freeze{From: "2026-12-24 00:00", To: "2026-12-26 24:00", TimeZone: "America/New_York"}
	for freeze, times := range map[*Freeze]map[string]bool{
		&weekend: {"2026-07-03T14:59:00Z": false, "2026-07-03T15:00:00Z": true, "2026-07-04T05:59:00Z": true, "2026-07-04T06:00:00Z": false,
			"2026-01-02T15:30:00Z": false, "2026-07-03T05:00:00Z": false},
		&holiday: {"2026-12-24T04:59:00Z": false, "2026-12-24T05:00:00Z": true, "2026-12-27T04:59:00Z": true, "2026-12-27T05:00:00Z": false},
	} {
		if err := freeze.compile(); err != nil {
			t.Fatal(err)
		}
		for text, want := range times {
			if now, _ := time.Parse(time.RFC3339, text); freeze.holds(now) != want {
				t.Errorf("%s at %s is not %v", freeze, text, want)
			}
		}
	}
}

func FuzzEveryGrantOfAFileThatIsTakenHasARoleACallerAndTargets(f *testing.F) {
	f.Add("issuers: [~]\ngrants: [{who: {issuer: '', claims: {a: ~}}, targets: [~]}]\nhooks: [{change: 1}]")
	for _, grant := range []string{"role: editor, targets: ['**']", "role: owner, targets: ['**']", "role: editor"} {
		f.Add("hooks: [{name: h, kind: github, secretEnv: S}]\ngrants: [{who: {hook: h}, " + grant + "}]")
	}
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := Parse([]byte(text), platforms, false)
		if err != nil {
			return
		}
		for _, g := range rules.Grants {
			if !slices.Contains(roles, g.Role) || len(g.Targets) == 0 || g.Who.Token+g.Who.Hook+g.Who.Issuer == "" {
				t.Errorf("%+v was taken", g)
			}
		}
	})
}

func TestAGrantWithoutClaimsIsRefusedInEveryEntraCloud(t *testing.T) {
	for _, url := range []string{"https://login.microsoftonline.us/t/v2.0", "https://login.partner.microsoftonline.cn/t/v2.0", "https://login.chinacloudapi.cn/t/v2.0",
		"https://sts.chinacloudapi.cn/t/", "https://sts.windows.net/t/", "https://login.microsoftonline.com/shop.example/v2.0"} {
		_, err := Parse([]byte(`{issuers: [{name: e, audience: a, url: "`+url+`"}], grants: [{who: {issuer: e}, role: viewer, targets: ["**"]}]}`), nil, false)
		if err == nil || !strings.Contains(err.Error(), "anyone in the tenant") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestWhatHasNoEffectIsWarnedOf(t *testing.T) {
	for policy, want := range map[string]string{
		`approvals: 0`: "asks nothing",
		`requireReason: true, approvalTimeout: 1h`:                                     "no approvals",
		`protectedNames: ["A,B"]`:                                                      "not a name",
		`freezes: [{from: "2020-01-01 00:00", to: "2020-01-02 00:00", timeZone: UTC}]`: "has ended",
	} {
		rules, err := Parse([]byte(`policies: [{targets: ["**"], `+policy+`}]`), nil, false)
		if err != nil || len(rules.Warnings) != 1 || !strings.Contains(rules.Warnings[0].Detail, want) {
			t.Errorf("%s gave %+v, %v", policy, rules, err)
		}
	}
}

func TestTheDocumentedChecksAreValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/checks.md")
	if err != nil {
		t.Fatal(err)
	}
	rules, err := Parse(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1], platforms, false)
	if err != nil {
		t.Fatal(err)
	}
	if checks := rules.ChecksFor("k8s://prod/shop/deployment/web"); len(checks) != 1 || checks[0].Window != 2*time.Minute {
		t.Errorf("a deployment has %+v", checks)
	}
}

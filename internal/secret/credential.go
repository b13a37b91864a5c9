package secret

import (
	"regexp"
	"slices"
	"strings"
)

// A pattern finds one sort of credential, as its one group that matches. It is only run on text that has one of its signs.
type pattern struct {
	signs []string
	*regexp.Regexp
}

func newPattern(signs, expression string) pattern {
	return pattern{strings.Fields(signs), regexp.MustCompile(expression)}
}

var credentials = []pattern{
	newPattern("://", `://[^/\s:]*:(\S+)@[\w.\[-]`), // a password in a URL, whose user may have an @
	newPattern("hooks", `hooks\.slack\.com/\w+/(\S+)|discord(?:app)?\.com/api/webhooks/(\S+)`),
	newPattern("webhook.office", `webhook\.office\.com/(\S+)`),
	newPattern("://", `://([^/\s:@]{16,})@`),  // a token as a URL's user
	newPattern("@", `^[^\s:@/]+:(\S+)@\w+\(`), // user:password@tcp(host)
	newPattern("@", `:\w+:\w+/([^\s@]+)@`),    // jdbc:oracle:thin:user/password@host
	newPattern("passw pwd secret token key signature", `(?i:passw(?:or)?d|pwd|secret|token|(?:api|access|account|private|instrumentation)[-_]?key|signature)["']?\s*[=:]\s*["']?([^\s;&"',]+)`),
	newPattern("key= sig= code= pass=", `(?i:(?:^|[;?&\s])(?:key|sig|code|pass))=([^\s;&]+)`),
	newPattern("--pass --token --secret", `(?i:--(?:passw(?:or)?d|pass|token|secret))\s+(\S+)`),
	newPattern("bearer basic", `\b(?:Bearer|Basic)\s+([\w+/=.~-]{12,})`),
	newPattern("private", `PRIVATE KEY-----\s*(\S+)`),
	newPattern("eyj", `\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`),
	newPattern("_ glpat- xox", `\b((?:gh[pousr]_|github_pat_|glpat-|xox[abpr]-|[sr]k_live_|whsec_)[\w-]{10,})`),
}

// credentialSpans returns where text has credentials, in order and without overlaps.
func credentialSpans(text string) (spans [][2]int) {
	lower := strings.ToLower(text)
	for _, p := range credentials {
		if !slices.ContainsFunc(p.signs, func(sign string) bool { return strings.Contains(lower, sign) }) {
			continue
		}
		for _, match := range p.FindAllStringSubmatchIndex(text, -1) {
			for i := 2; i < len(match); i += 2 {
				if match[i] >= 0 && isCredential(text[match[i]:], match[i+1]-match[i]) {
					spans = append(spans, [2]int{match[i], match[i+1]})
				}
			}
		}
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var merged [][2]int
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span[0] <= merged[last][1] {
			merged[last][1] = max(merged[last][1], span[1])
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

func hasCredential(text string) bool { return len(credentialSpans(text)) > 0 }

// isCredential judges what stands where a credential would, which is the first length bytes of rest.
func isCredential(rest string, length int) bool {
	return len(expansion.FindString(rest)) < length && !nothing.MatchString(rest[:length])
}

// An expansion is filled in by the platform or by a shell, so it only says where a secret is.
var expansion = regexp.MustCompile(`^["']?(?:\$\((?:\w+|(?:cat |< ?)[^()]+)\)|\$\{\w+\}|\$[A-Z][A-Z0-9]*_[A-Z0-9_]+|\$(?:PASSWORD|TOKEN|SECRET)\b|@Microsoft\.KeyVault\([^()]*\))["']*`)

func isExpansion(value string) bool { return len(expansion.FindString(value)) == len(value) }

// passwordFlag finds the short flags that take a password, in the programs that probes often run.
var passwordFlag = regexp.MustCompile(`(?:(?:redis|valkey)-cli.*? -a +|(?:mysql|mariadb|mongo).*? -p *|curl.*? (?:-u|--user) +["']?(?:[^\s:]*:)?)(\S+)`)

func hasPasswordFlag(command string) bool {
	return slices.ContainsFunc(passwordFlag.FindAllStringSubmatchIndex(command, -1), func(match []int) bool {
		return isCredential(command[match[2]:], match[3]-match[2])
	})
}

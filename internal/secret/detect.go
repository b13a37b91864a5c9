// Package secret decides which values must not be shown, and removes them from text.
package secret

import (
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/workload"
)

// SensitiveNames lists the settings of one target that a caller has ever sent as
// sensitive. They stay masked, in every container and in past changes too.
type SensitiveNames []string

// Mark returns the entry of SensitiveNames for a setting.
func Mark(kind workload.Kind, name string) string { return string(kind) + "/" + name }

// With returns m plus the marks that ops ask for.
func (m SensitiveNames) With(ops []workload.Operation) SensitiveNames {
	m = slices.Clone(m)
	for _, op := range ops {
		if mark := Mark(op.Key.Kind, op.Key.Name); op.Sensitive && !slices.Contains(m, mark) {
			m = append(m, mark)
		}
	}
	return m
}

// Hides reports whether s, or a part of it, must be masked. Nil is never hidden.
func (m SensitiveNames) Hides(s *workload.Setting) bool { return len(m.Texts(s)) > 0 }

// Texts returns the parts of s that must be masked. A reference has none.
func (m SensitiveNames) Texts(s *workload.Setting) []string {
	if s == nil {
		return nil
	}
	marked := slices.Contains(m, Mark(s.Kind(), s.Name))
	if s.Probe != nil {
		return probeTexts(s.Probe, marked)
	}
	if text, ok := s.Literal(); ok && (marked || looksSecret(s.Name, text)) {
		return []string{text}
	}
	return nil
}

// Among returns the texts to scrub from what a platform says about a workload
// and about operations on it.
func (m SensitiveNames) Among(w workload.Workload, ops []workload.Operation, edits []workload.Edit) (texts []string) {
	for _, c := range w.Containers {
		for _, s := range slices.Concat(c.Env, c.Probes) {
			texts = append(texts, m.Texts(&s)...)
		}
	}
	for _, op := range ops {
		texts = append(texts, m.Texts(op.Set)...)
	}
	for _, edit := range edits {
		texts = append(texts, m.Texts(edit.Old())...)
	}
	return texts
}

func probeTexts(p *workload.Probe, marked bool) []string {
	var texts []string
	if p.Exec != nil {
		if command := strings.Join(p.Exec.Command, " "); marked || credential.MatchString(command) || shortPasswordFlag.MatchString(command) {
			texts = append(texts, command)
			texts = append(texts, p.Exec.Command[min(1, len(p.Exec.Command)):]...)
		}
	}
	if h := p.HTTPGet; h != nil {
		if h.Path != nil && (marked || credential.MatchString(*h.Path)) {
			texts = append(texts, *h.Path)
		}
		for _, header := range h.HTTPHeaders {
			if marked || looksSecret(header.Name, header.Value) {
				texts = append(texts, header.Value)
			}
		}
	}
	return texts
}

var (
	wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Za-z])([0-9])`)
	separator = regexp.MustCompile(`[^a-z0-9]+`)

	// These match a name written as lower-case words joined by underscores.
	// A leading "key" does not count: API_KEY is a secret, KEY_PREFIX is not.
	secretWords = regexp.MustCompile(`passw(or)?d|passphrase|secret|token|credential|authorization|conn(ection)?_?str|webhook|apikey` +
		`|(^|_)(pw|creds|sas|dsn|pat|salt)(_|$)|(pass|pwd)(_|$)|.keys?(_|$)|^keys?$|(^|_)(auth|cookie)(_header)?$`)
	ordinaryWords = regexp.MustCompile(`bypass|compass|monkey|hockey|hotkey|key_?(vault|prefix|name)`)
	// A name such as TOKEN_TTL is about a secret, if its value agrees.
	aboutWords = regexp.MustCompile(`^(max|min)_|_(ttl|seconds|minutes|timeout|length|enabled|expiry|lifetime)$`)
	plainValue = regexp.MustCompile(`^(?i:\d{1,7}[a-z]{0,2}|true|false)$`)

	// The one group of each alternative is the credential itself.
	credential = regexp.MustCompile(strings.Join([]string{
		`://[^/\s:]*:(\S+)@[\w.\[-]`, // a password in a URL, whose user may have an @
		`hooks\.slack\.com/\w+/(\S+)|webhook\.office\.com/(\S+)|discord(?:app)?\.com/api/webhooks/(\S+)`,
		`://([^/\s:@]{16,})@`,    // a token as a URL's user
		`^[^\s:@/]+:(\S+)@\w+\(`, // user:password@tcp(host)
		`:\w+:\w+/([^\s@]+)@`,    // jdbc:oracle:thin:user/password@host
		`(?i:passw(?:or)?d|pwd|secret|token|(?:api|access|account|private|instrumentation)[-_]?key|signature)["']?\s*[=:]\s*["']?([^\s;&"',]+)`,
		`(?i:(?:^|[;?&\s])(?:key|sig|code|pass))=([^\s;&]+)`,
		`(?i:--(?:passw(?:or)?d|pass|token|secret))\s+(\S+)`,
		`\b(?:Bearer|Basic)\s+([\w+/=.~-]{12,})`,
		`PRIVATE KEY-----\s*(\S+)`,
		`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`,
		`\b((?:gh[pousr]_|github_pat_|glpat-|xox[abpr]-|[sr]k_live_|whsec_)[\w-]{10,})`,
	}, "|"))
	shortPasswordFlag = regexp.MustCompile(`(?:redis|valkey)-cli.* -a |(?:mysql|mariadb|mongo)\S*.* -p|curl.* (?:-u|--user) `)
)

// Every match of credential has one of these, and most values have none.
const credentialSigns = ":=._- \t\r\n\f"

func looksSecret(name, value string) bool {
	words := separator.ReplaceAllString(strings.ToLower(wordBreak.ReplaceAllString(name, "${1}${3}_${2}${4}")), "_")
	byName := secretWords.MatchString(ordinaryWords.ReplaceAllString(words, "x"))
	return byName && (!aboutWords.MatchString(words) || !plainValue.MatchString(value)) ||
		strings.ContainsAny(value, credentialSigns) && credential.MatchString(value)
}

// Redact returns a copy of a hidden probe with Redacted for each secret part.
func (m SensitiveNames) Redact(s *workload.Setting) *workload.Probe {
	texts, p := m.Texts(s), *s.Probe
	if p.Exec != nil {
		p.Exec = &workload.Exec{Command: []string{Redacted}}
	}
	if p.HTTPGet != nil {
		h := *p.HTTPGet
		if h.Path != nil && slices.Contains(texts, *h.Path) {
			h.Path = new(Redacted)
		}
		h.HTTPHeaders = slices.Clone(h.HTTPHeaders)
		for i, header := range h.HTTPHeaders {
			if slices.Contains(texts, header.Value) {
				h.HTTPHeaders[i].Value = Redacted
			}
		}
		p.HTTPGet = &h
	}
	return &p
}

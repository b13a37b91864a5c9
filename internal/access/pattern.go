package access

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A Pattern is text in which * stands for anything.
type Pattern struct {
	Text string
	// expression is re without its flags, which Postgres reads as Go does.
	expression string
	re         *regexp.Regexp
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	p.Text = string(text)
	p.expression = "^" + strings.ReplaceAll(regexp.QuoteMeta(p.Text), `\*`, ".*") + "$"
	p.re, err = regexp.Compile("(?s)" + p.expression)
	return err
}

// Match reports whether text fits. The zero Pattern fits nothing.
func (p Pattern) Match(text string) bool { return p.re != nil && p.re.MatchString(text) }

// Patterns match what any of them does.
type Patterns []Pattern

// Match reports whether text fits any pattern.
func (ps Patterns) Match(text string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return p.Match(text) })
}

func (ps Patterns) matchAnyCase(text string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return regexp.MustCompile("(?is)" + p.expression).MatchString(text) })
}

// A TargetPattern matches references in any letter case. In it, * stays within
// one part of the path and ** spans any number.
type TargetPattern struct{ Pattern }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *TargetPattern) UnmarshalText(text []byte) (err error) {
	p.Text = string(text)
	p.expression = "^" + strings.NewReplacer(`\*\*`, ".*", `\*`, "[^/]*").Replace(regexp.QuoteMeta(p.Text)) + "$"
	p.re, err = regexp.Compile("(?i)" + p.expression)
	return err
}

// TargetPatterns match what any of them does.
type TargetPatterns []TargetPattern

// Match reports whether a target's reference fits any pattern.
func (ps TargetPatterns) Match(ref string) bool {
	return slices.ContainsFunc(ps, func(p TargetPattern) bool { return p.Match(ref) })
}

// KeyRegexp returns the pattern as an expression for Postgres to match keys with, in any letter case.
// It is in lower case, as a key is beyond ASCII, where Postgres may know no case.
func (p TargetPattern) KeyRegexp() string { return strings.ToLower(p.expression) }

// trimmed returns the pattern without the spaces round it, seen or unseen, that a paste can leave.
func (p Pattern) trimmed() []byte {
	return []byte(strings.TrimFunc(p.Text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }))
}

package secret

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// fragment is the shortest piece of a longer secret that counts as a leak.
	fragment = 8
	// maxText bounds what is kept of a platform's message.
	maxText = 4000
	// Redacted stands in for what was removed.
	Redacted = "[masked]"
)

// Scrub returns a platform's message made safe to store and show: without the
// secrets, whole, cut short or encoded, without anything else that looks like a
// credential, and as valid text of bounded length.
func Scrub(text string, secrets []string) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxText+fragment)], "\x00", ""), "")
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	windows := map[string][]int{}
	for i := 0; i+fragment <= len(text); i++ {
		windows[text[i:i+fragment]] = append(windows[text[i:i+fragment]], i)
	}
	for _, form := range forms(secrets) {
		if len(form) < fragment {
			hideShort(text, form, hide)
		}
		for i := 0; i+fragment <= len(form); i++ {
			for _, at := range windows[form[i:i+fragment]] {
				hide(at, at+fragment)
			}
			delete(windows, form[i:i+fragment])
		}
	}
	for _, span := range credentialSpans(text) {
		hide(span[0], span[1])
	}

	var out strings.Builder
	masking := false
	for i, r := range text {
		if i >= maxText {
			out.WriteString("…")
			break
		}
		was := masking
		masking = hidden[i] || hidden[i+utf8.RuneLen(r)-1]
		if !masking {
			out.WriteRune(r)
		} else if !was {
			out.WriteString(Redacted)
		}
	}
	return out.String()
}

// ScrubNote masks secrets in text that a person or a pipeline wrote, such as a reason or a label.
// It takes only whole secrets. One that could be an ordinary word is masked only if it is the whole note.
func ScrubNote(note string, secrets []string) string {
	if note == "" {
		return ""
	}
	// The longest goes first and the patterns last, since a secret that is partly masked is no longer found.
	for _, form := range slices.SortedFunc(slices.Values(forms(secrets)), func(a, b string) int { return len(b) - len(a) }) {
		if quotes(note, form) {
			note = strings.ReplaceAll(note, form, Redacted)
		}
	}
	for _, span := range slices.Backward(credentialSpans(note)) {
		if prose := strings.HasSuffix(note[:span[0]], ": "); !prose {
			note = note[:span[0]] + Redacted + note[span[1]:]
		}
	}
	return note
}

// Quotes reports whether ScrubNote would find any of the secrets in any of the notes.
func Quotes(notes, secrets []string) bool {
	return slices.ContainsFunc(forms(secrets), func(form string) bool {
		return slices.ContainsFunc(notes, func(note string) bool { return quotes(note, form) })
	})
}

func quotes(note, form string) bool {
	return form == note || strings.Contains(note, form) && (len(form) >= 6 || len(form) >= 4 && strings.ContainsFunc(form, func(r rune) bool { return !unicode.IsLetter(r) }))
}

// forms returns each secret, and each credential inside one, in the encodings
// that an error message may use.
func forms(secrets []string) []string {
	var all []string
	for _, whole := range secrets {
		parts := slices.Compact([]string{whole, strings.TrimSpace(whole)}) // a value from a file ends in a newline, which a shell drops
		if strings.Contains(strings.TrimSpace(whole), "\n") {
			for line := range strings.Lines(whole) {
				if line = strings.TrimSpace(line); len(line) >= fragment {
					parts = append(parts, line)
				}
			}
		}
		for _, span := range credentialSpans(whole) {
			parts = append(parts, whole[span[0]:span[1]])
		}
		for _, part := range parts {
			if part == "" {
				continue
			}
			quoted, _ := json.Marshal(part) // a string always marshals
			all = append(all, part, string(quoted[1:len(quoted)-1]), url.QueryEscape(part),
				base64.StdEncoding.EncodeToString([]byte(part)))
		}
	}
	return all
}

// hideShort hides a very short secret only where it stands alone, since the
// holes it would leave inside known words would spell it out.
func hideShort(text, secret string, hide func(from, to int)) {
	wordy := func(i int) bool {
		return i >= 0 && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	for i := range len(text) {
		end := i + len(secret)
		if strings.HasPrefix(text[i:], secret) && (len(secret) >= 4 || !wordy(i-1) && !wordy(end)) {
			hide(i, end)
		}
	}
}

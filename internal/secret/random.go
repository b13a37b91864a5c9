package secret

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// A token is taken to be random if this many of its characters spell no words.
	minRandomLength = 18
	// maxJudgedBytes bounds the work on one token, whose start says enough.
	maxJudgedBytes = 512
)

// A segment is a word, in any of the usual letter cases, or a number.
var segment = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// isRandom reports whether text holds a generated key or password. Entropy alone cannot tell, since
// a long name has as much of it as a short key. So this measures how little of a token reads as words.
func isRandom(text string) bool {
	for token := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("+/_-~", r) }) {
		if len(token) >= minRandomLength && isRandomToken(uuid.ReplaceAllString(token[:min(len(token), maxJudgedBytes)], "")) {
			return true
		}
	}
	// A password generator mixes in symbols that names and addresses do without.
	return len(text) >= 12 && len(text) <= 128 && strings.ContainsAny(text, "!#$^&*") && !strings.ContainsAny(text, " \n\"\\") && !strings.Contains(text, "://") &&
		hasBothCases(text) && !strings.HasPrefix(text, "^") && wordLength(text)*3 < len(text)
}

func hasBothCases(text string) bool {
	return strings.ContainsFunc(text, unicode.IsUpper) && strings.ContainsFunc(text, unicode.IsLower)
}

func isRandomToken(token string) bool {
	runs, noise := strings.FieldsFunc(token, func(r rune) bool { return !isAlphanumeric(r) }), 0
	if whole := strings.Join(runs, ""); hasBothCases(whole) && len(whole) >= 6*len(runs) { // in base64 the separators are chance too
		runs = append(runs[:0], whole)
	}
	for _, run := range runs {
		share := 0.6
		if len(strings.FieldsFunc(run, unicode.IsLetter)) >= 3 { // a name seldom has so many numbers inside it
			share = 0.85
		}
		if len(run) >= 5 && strings.ContainsFunc(run, unicode.IsLetter) && float64(wordLength(run)) < share*float64(len(run)) {
			noise += len(run)
		}
	}
	return noise >= minRandomLength
}

// wordLength counts the letters of text that are in segments which could be spoken.
func wordLength(text string) (count int) {
	for _, word := range segment.FindAllString(text, -1) {
		vowels, consonants, longest := 0, 0, 0
		for _, r := range strings.ToLower(word) {
			if consonants++; strings.ContainsRune("aeiouy", r) {
				vowels, consonants = vowels+1, 0
			}
			longest = max(longest, consonants)
		}
		if len(word) >= 3 && vowels*5 >= len(word) && longest <= 4 {
			count += len(word)
		}
	}
	return count
}

// isEncoded reports whether a value is in base64, and either has the padding that gives that away or stands for text.
func isEncoded(value string) bool {
	bare := strings.TrimRight(value, "=")
	decoded, err := base64.RawStdEncoding.DecodeString(bare)
	binary := bytes.ContainsFunc(decoded, func(r rune) bool { return (r < ' ' || r > '~') && !unicode.IsSpace(r) })
	return err == nil && len(decoded) >= 6 && (!binary || bare != value && len(value)%4 == 0)
}

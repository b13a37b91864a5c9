package store

import (
	"slices"
	"strings"
	"unicode"

	"github.com/amend/amend/internal/change"
)

// maxWordBytes keeps a pasted blob out of the index.
const maxWordBytes = 100

func wordTerms(text string) (terms []string) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
		terms = append(terms, "word:"+strings.ToValidUTF8(word[:min(len(word), maxWordBytes)], ""))
	}
	return terms
}

// termsOf returns what a change can be found by.
func termsOf(r change.Request) []string {
	terms := append(wordTerms(r.Reason), "actor:"+r.Actor.ID, "actor:"+r.Actor.Name)
	if r.Actor.OnBehalfOf != "" {
		terms = append(terms, "actor:"+r.Actor.OnBehalfOf)
	}
	if r.Rollout != "" {
		terms = append(terms, "label:rollout="+r.Rollout)
	}
	for _, id := range r.CausedBy {
		terms = append(terms, "label:causedBy="+id)
	}
	for _, op := range r.Operations {
		terms = append(terms, "name:"+op.Key.Name)
	}
	for name, value := range r.Labels {
		terms = append(terms, "label:"+name+"="+value)
	}
	return slices.Compact(slices.Sorted(slices.Values(terms)))
}

// terms returns what a change must all have, with the likely rarest first.
func (q ChangeQuery) terms() (terms []string) {
	for _, label := range q.Labels {
		terms = append(terms, "label:"+label)
	}
	if q.Name != "" {
		terms = append(terms, "name:"+q.Name)
	}
	terms = append(terms, slices.SortedStableFunc(slices.Values(wordTerms(q.Text)), func(a, b string) int { return len(b) - len(a) })...)
	if strings.TrimSpace(q.Text) != "" && len(wordTerms(q.Text)) == 0 {
		terms = append(terms, "word:") // text without a word is in no reason
	}
	if q.Actor != "" {
		terms = append(terms, "actor:"+q.Actor)
	}
	return slices.Compact(terms)
}

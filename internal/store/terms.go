package store

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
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

func editTerms(c *change.Change) (terms []string) {
	for _, e := range c.Edits {
		terms = append(terms, "name:"+e.Key.Name)
	}
	return terms
}

// addTerms lets a change that has ended be found by what it edited without naming it so: by a replacement, or in another letter case.
func addTerms(ctx context.Context, q *db.Queries, c *change.Change) error {
	named := map[string]bool{}
	for _, op := range c.Operations {
		named["name:"+op.Key.Name] = true
	}
	if terms := slices.DeleteFunc(editTerms(c), func(term string) bool { return named[term] }); len(terms) > 0 {
		return q.AddTerms(ctx, terms, c.ID)
	}
	return nil
}

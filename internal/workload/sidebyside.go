package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	nameSeparator = regexp.MustCompile(`[-_./]`)
	// environmentWords are those that people put in names to tell environments apart, in the order of promotion.
	environmentWords = strings.Fields("dev development test qa uat stg stage staging preprod prod prd production")
)

// CompareEnvironments orders their names as a change passes through them.
func CompareEnvironments(a, b string) int {
	return cmp.Or(slices.Index(environmentWords, strings.ToLower(a))-slices.Index(environmentWords, strings.ToLower(b)), strings.Compare(a, b))
}

// Stem returns a target's name without the words for an environment, so that shop-staging pairs with shop-prod.
func Stem(name string, environments []string) string {
	words := slices.DeleteFunc(nameSeparator.Split(strings.ToLower(name), -1), func(word string) bool {
		return slices.Contains(environmentWords, word) || slices.ContainsFunc(environments, func(e string) bool { return strings.EqualFold(e, word) })
	})
	if len(words) == 0 {
		return name
	}
	return strings.Join(words, "-")
}

// A Row is one key across several workloads. A setting is nil where the key or the workload is absent.
type Row struct {
	Key      Key
	Settings []*Setting
	// Differs is whether the workloads are known to differ in it. Masked values are not compared.
	Differs, Masked bool
}

// SideBySide returns a row for each variable and probe of some workloads, any of which may be nil.
func SideBySide(workloads []*Workload, masked func(*Setting) bool) (rows []Row) {
	var present []Workload
	var keys []Key
	for _, w := range workloads {
		if w == nil {
			continue
		}
		present = append(present, *w)
		paired := Paired(*w, present[0])
		present[len(present)-1] = paired
		for _, e := range Diff(Workload{}, paired) {
			keys = append(keys, present[0].Spelled(e.Key))
		}
	}
	slices.SortFunc(keys, Key.Compare)
	for _, key := range slices.Compact(keys) {
		row, rest, first := Row{Key: key, Settings: make([]*Setting, len(workloads))}, present, present[0].Get(key)
		for i, w := range workloads {
			if w == nil {
				continue
			}
			s := rest[0].Get(key)
			row.Settings[i], row.Masked, rest = s, row.Masked || masked(s), rest[1:]
			row.Differs = row.Differs || (s == nil || first == nil || !masked(s) && !masked(first)) && !Equivalent(s, first)
		}
		rows = append(rows, row)
	}
	return rows
}

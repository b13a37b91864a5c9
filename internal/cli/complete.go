package cli

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	completion "github.com/jotaen/kong-completion"
	"github.com/posener/complete"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/cli/signin"
)

// predictors complete targets and variables by asking the server. They keep quiet about any failure, since they run as someone types.
func predictors(ctx context.Context) completion.Option {
	asking := func(predict func(*session, complete.Args) []string) complete.PredictFunc {
		return func(args complete.Args) []string {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			amend, err := signin.Connect(signin.Options{URL: cmp.Or(os.Getenv("AMEND_URL"), defaultURL), Token: os.Getenv("AMEND_TOKEN"), Audience: os.Getenv("AMEND_AUDIENCE")})
			if err != nil {
				return nil
			}
			// A shell would run some characters, and anyone who may edit chooses a variable's name.
			return slices.DeleteFunc(predict(&session{ctx: ctx, amend: amend}, args), func(word string) bool { return !plainWord.MatchString(word) })
		}
	}
	return completion.WithPredictors(map[string]complete.Predictor{"target": asking(predictTargets), "variable": asking(predictVariables)})
}

var plainWord = regexp.MustCompile(`^[\w.:-]+$`)

func predictTargets(s *session, args complete.Args) (names []string) {
	all, _ := s.allTargets(args.Last)
	for _, t := range all {
		names = append(names, t.Name)
	}
	return names
}

// predictVariables gives those of the last word on the line that names a target.
func predictVariables(s *session, args complete.Args) (names []string) {
	for _, word := range slices.Backward(strings.Fields(os.Getenv("COMP_LINE"))) {
		if strings.HasPrefix(word, "-") || strings.Contains(word, "=") {
			continue
		}
		if found, err := client.Decode[client.MatchList](s.amend.FindVariables(s.ctx, &client.FindVariablesParams{Target: word, Name: args.Last + "*", Limit: new(int32(1000))})); err == nil {
			for _, m := range found.Items {
				names = append(names, m.Name)
			}
			return names
		}
	}
	return nil
}

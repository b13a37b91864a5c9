package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/files/textfile"
)

const (
	red    = "31"
	green  = "32"
	yellow = "33"
)

// A printer writes results to standard output and progress to standard error.
type printer struct {
	json, colour, live bool

	mu sync.Mutex
	// waitingFor is the progress line. On a terminal it is redrawn with how long has passed, until waitingFor is empty.
	waitingFor string
	since      time.Time
}

func newPrinter(asJSON bool) *printer {
	fancy := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }
	return &printer{json: asJSON, colour: fancy(os.Stdout) && os.Getenv("NO_COLOR") == "", live: fancy(os.Stderr)}
}

// printable escapes control characters, so that others' text can neither drive
// a terminal nor start a line that a pipeline takes for a command.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func (p *printer) line(colour, format string, args ...any) {
	p.progress("")
	text := printable(fmt.Sprintf(format, args...))
	if p.colour && colour != "" {
		text = "\x1b[" + colour + "m" + text + "\x1b[0m"
	}
	fmt.Println(text)
}

// progress rewrites one line on a terminal, and elsewhere adds a line for each new text. Empty text ends it.
func (p *printer) progress(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	was := p.waitingFor
	switch p.waitingFor = printable(text); {
	case !p.live && p.waitingFor != was && text != "":
		fmt.Fprintln(os.Stderr, p.waitingFor)
	case p.live && text == "" && was != "":
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	case p.live && text != "" && was == "":
		p.since = time.Now()
		go p.spin(p.since)
	}
}

// working is progress that only a person at a terminal needs.
func (p *printer) working(text string) {
	if p.live {
		p.progress(text)
	}
}

// spin redraws the progress line that began at a time, for as long as that lasts.
func (p *printer) spin(since time.Time) {
	for turn, lasts := 0, true; lasts; turn++ {
		time.Sleep(200 * time.Millisecond)
		p.mu.Lock()
		if lasts = p.waitingFor != "" && p.since.Equal(since); lasts {
			width, _, _ := term.GetSize(int(os.Stderr.Fd()))
			line := fmt.Sprintf("%c %s  %s", `|/-\`[turn%4], time.Since(since).Round(time.Second), p.waitingFor)
			fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", cmp.Or(width, 80)-1, line)
		}
		p.mu.Unlock()
	}
}

// note tells the person something that is no part of the result.
func (p *printer) note(format string, args ...any) {
	p.progress("")
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

func (p *printer) printJSON(v any) {
	p.progress("")
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	_ = out.Encode(v)
}

// table prints rows, or with --json the reply that they came from.
func (p *printer) table(reply any, heading string, rows [][]string) {
	if p.progress(""); p.json {
		p.printJSON(reply)
		return
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	_ = out.Flush()
}

func describe(v *client.Value) string {
	compact := func(v any) string {
		data, _ := json.Marshal(v)
		return string(data)
	}
	switch {
	case v.Erased:
		return "(erased)"
	case v.Spec != nil:
		return compact(v.Spec)
	case v.Masked:
		return "(masked)"
	case v.KeyVaultURL != "":
		return "(from " + v.KeyVaultURL + ")"
	case v.ValueFrom != nil:
		return "(from " + compact(v.ValueFrom) + ")"
	case v.Value == nil:
		return "(secret " + v.SecretRef + ")"
	}
	return textfile.Visible(*v.Value)
}

func (p *printer) diff(entries []client.DiffEntry) {
	container := ""
	for _, e := range entries {
		if e.Container != container && e.Container != "" {
			container = e.Container
			p.line("", "container %s", container)
		}
		label := e.Name + "="
		switch e.Kind {
		case client.KindProbe:
			label = e.Name + " probe "
		case client.KindSecret:
			label = "secret " + e.Name + " "
		case client.KindRestart:
			p.line(yellow, "~ restart")
		}
		if e.Before != nil {
			p.line(red, "- %s%s", label, describe(e.Before))
		}
		if e.After != nil {
			p.line(green, "+ %s%s", label, describe(e.After))
		}
	}
}

func (p *printer) advice(warnings []client.Notice, permanent []client.Snippet) {
	for _, w := range warnings {
		p.line(yellow, "warning: %s", w.Detail)
	}
	for _, snippet := range permanent {
		p.line("", "To make it permanent (%s): %s", snippet.Format, snippet.Note)
		for text := range strings.Lines(snippet.Content) {
			p.line("", "    %s", strings.TrimSuffix(text, "\n"))
		}
	}
}

func (p *printer) change(c *client.Change) {
	if p.progress(""); p.json {
		p.printJSON(c)
		return
	}
	p.diff(c.Diff)
	p.advice(c.Warnings, c.Permanent)
	colour, detail := yellow, c.WaitingFor
	switch {
	case c.Error != nil:
		colour, detail = red, c.Error.Detail
	case c.State == client.StateScheduled:
		detail = "it runs at " + when(*c.NotBefore)
	case c.Done && len(c.Diff) == 0:
		colour, detail = green, "it was already so"
	case c.Done:
		colour, detail = green, c.Revision
	}
	p.line(colour, "%s", strings.TrimSuffix(fmt.Sprintf("%s on %s: %s: %s", c.ID, c.Target.Name, c.State, detail), ": "))
	if c.Error != nil && c.Error.Evidence != nil {
		for _, evidence := range *c.Error.Evidence {
			p.line("", "%s:", evidence.Source)
			for line := range strings.SplitSeq(evidence.Text, "\n") {
				p.line("", "  | %s", line)
			}
		}
	}
	if c.Recovery != nil {
		p.line("", "%s", c.Recovery.Detail)
	}
	if c.ExpiresAt != nil {
		p.line(yellow, "It will be reverted at %s. To change that: amend extend %s --for 1h, or amend keep %[2]s", when(*c.ExpiresAt), c.ID)
	} else if c.ExpiredBy != "" {
		p.line("", "It was for a while; see %s for the revert.", c.ExpiredBy)
	}
}

func (p *printer) checks(checks []client.Check) {
	for _, c := range checks {
		p.line("", "check %s passes when %s, after at least %ds", c.Name, c.Detail, c.LeastSeconds)
	}
}

package webhook

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
)

// A chat is a service that takes messages at a webhook.
type chat struct {
	// gap is the least time between two. Slack takes one a second, and Teams throttles what goes on for long at more than one in two.
	gap  time.Duration
	body func(m message, link string) []byte
}

var chats = map[string]chat{access.Slack: {time.Second, slackBody}, access.Teams: {2 * time.Second, teamsBody}}

// maxFactRunes keeps a message under Slack's 3,000 characters for a block, and Teams' 28 KB for all.
const maxFactRunes = 400

// defuser breaks up what either service could take for a mention or a link, even in plain text.
var defuser = strings.NewReplacer("<", "‹", ">", "›", "@", "＠", "://", "[:]//", "](", "] (")

// hostName finds a dot in what could be one. Both services make a link of a bare host name.
var hostName = regexp.MustCompile(`\.(\pL{2})`)

// inert returns anyone's text as one short line that is only text.
func inert(text string) string {
	runes := []rune(hostName.ReplaceAllString(defuser.Replace(strings.Join(strings.Fields(text), " ")), "[.]$1"))
	if len(runes) > maxFactRunes {
		runes = append(runes[:maxFactRunes], '…')
	}
	return string(runes)
}

// A node is a part of a Slack block or an Adaptive Card.
type node struct {
	Type    string `json:"type"`
	Text    string `json:"text,omitzero"`
	Weight  string `json:"weight,omitzero"`
	Title   string `json:"title,omitzero"`
	URL     string `json:"url,omitzero"`
	Version string `json:"version,omitzero"`
	Inlines []node `json:"inlines,omitzero"`
	Body    []node `json:"body,omitzero"`
	Actions []node `json:"actions,omitzero"`
}

func slackBody(m message, link string) []byte {
	type block struct {
		Type string `json:"type"`
		Text node   `json:"text"`
	}
	title := "*" + m.headline + "*"
	if link != "" {
		title = "*<" + link + "|" + m.headline + ">*"
	}
	blocks := []block{{"section", node{Type: "mrkdwn", Text: title}}}
	for _, fact := range m.facts {
		blocks = append(blocks, block{"section", node{Type: "plain_text", Text: fact[0] + ": " + strings.ReplaceAll(inert(fact[1]), "&", "&amp;")}})
	}
	body, _ := json.Marshal(struct { // it holds only text
		Text   string  `json:"text"`
		Blocks []block `json:"blocks"`
		Unfurl bool    `json:"unfurl_links"`
	}{Text: m.headline, Blocks: blocks})
	return body
}

// teamsBody is for a workflow's webhook. A TextRun is the one element of a card that has no Markdown.
func teamsBody(m message, link string) []byte {
	type attachment struct {
		ContentType string `json:"contentType"`
		Content     node   `json:"content"`
	}
	card := node{Type: "AdaptiveCard", Version: "1.4", Body: []node{{Type: "TextBlock", Text: m.headline, Weight: "Bolder"}}}
	for _, fact := range m.facts {
		card.Body = append(card.Body, node{Type: "RichTextBlock", Inlines: []node{{Type: "TextRun", Text: fact[0] + ": ", Weight: "Bolder"}, {Type: "TextRun", Text: inert(fact[1])}}})
	}
	if link != "" {
		card.Actions = []node{{Type: "Action.OpenUrl", Title: "Open in Amend", URL: link}}
	}
	body, _ := json.Marshal(struct { // it holds only text
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}{"message", []attachment{{"application/vnd.microsoft.card.adaptive", card}}})
	return body
}

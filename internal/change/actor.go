package change

import "strings"

// An Actor is who did something.
type Actor struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// OnBehalfOf is whom the actor says that it acts for.
	OnBehalfOf string `json:"onBehalfOf,omitzero"`
	Repository string `json:"repository,omitzero"`
	Commit     string `json:"commit,omitzero"`
	RunURL     string `json:"runUrl,omitzero"`
}

// Overlaps reports whether two actors may be one person: the same caller, or one acting for the other.
func (a Actor) Overlaps(b Actor) bool {
	same := func(x, y string) bool { return x != "" && strings.EqualFold(x, y) }
	return a.ID == b.ID || same(a.OnBehalfOf, b.Name) || same(b.OnBehalfOf, a.Name) || same(a.OnBehalfOf, b.OnBehalfOf)
}

// System is the actor for what the server does by its own settings.
var System = Actor{ID: "system", Name: "Amend"}

// Outsider returns the actor for a writer that a platform names, or the zero Actor if it names none.
func Outsider(name string) Actor {
	if name == "" {
		return Actor{}
	}
	return Actor{ID: "outside:" + name, Name: name}
}

// A Reach is the most that a caller may see, in a form that a query can apply. Its
// expressions are POSIX ones, and an empty one fits everything, so the zero Reach has no bounds.
type Reach struct {
	// Targets fits the keys of the targets of which the caller may see something, and Whole those of which it may see all.
	Targets, Whole string
	// On the rest, it may see a variable that Names fits on a target that NamesOn fits, at the same index.
	Names, NamesOn []string
	// ActorID is the caller, who also sees its own changes there.
	ActorID string
}

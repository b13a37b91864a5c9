// Package audit verifies the log from outside. It trusts nothing that the server
// computes, and its memory does not grow with the log.
package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/amend/amend/client"
)

// ErrTampered is in every error that is a finding, rather than a failure to look.
var ErrTampered = errors.New("the log does not verify")

func finding(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrTampered, fmt.Sprintf(format, args...))
}

// open returns the size and root that a checkpoint's signature vouches for.
func open(c client.Checkpoint, key string) (tree tlog.Tree, _ error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return tree, finding("the checkpoint's key is malformed")
	}
	signed, err := note.Open([]byte(c.Note), note.VerifierList(verifier))
	if err != nil {
		return tree, finding("a checkpoint is not signed by the key that was saved, so this is another log")
	}
	var origin, root string
	if _, err = fmt.Sscanf(signed.Text, "%s\n%d\n%s\n", &origin, &tree.N, &root); err == nil {
		tree.Hash, err = tlog.ParseHash(root)
	}
	if err != nil {
		return tree, finding("a checkpoint is malformed")
	}
	return tree, nil
}

// Verify recomputes the tree from every event, and holds it to the head, to a
// checkpoint saved earlier if there is one, and to what history queries read.
func Verify(head client.Checkpoint, saved *client.Checkpoint, page func(after int64) (*client.LeafList, error)) error {
	key, earlier := head.Key, tlog.Tree{}
	var err error
	if saved != nil {
		key = saved.Key
		earlier, err = open(*saved, key)
	}
	now, headErr := open(head, key)
	if err := errors.Join(err, headErr); err != nil {
		return err
	} else if now.N < earlier.N {
		return finding("it had %d events and now has %d: it was truncated, or restored from a backup", earlier.N, now.N)
	}
	tree := frontier{unended: map[string]bool{}}
	for {
		list, err := page(tree.size)
		if err != nil {
			return err
		}
		for _, leaf := range list.Items {
			if err := tree.check(leaf, now, earlier); err != nil {
				return err
			}
		}
		switch {
		case len(list.Items) > 0:
		case tree.size < now.N:
			return finding("events %d to %d are missing: it was truncated", tree.size+1, now.N)
		case len(tree.unended) > 0:
			return finding("the history says that %s has ended, and no event does", slices.Min(slices.Collect(maps.Keys(tree.unended))))
		case len(list.Unlogged) > 0:
			return finding("the history has changes that no event records: %s", strings.Join(list.Unlogged, ", "))
		default:
			return nil
		}
	}
}

// A frontier holds the roots of a tree's complete subtrees, largest first.
type frontier struct {
	size  int64
	roots []tlog.Hash
	// unended are the changes that the history says are done, and whose last event has not come yet.
	unended map[string]bool
}

func (f *frontier) add(leaf tlog.Hash) {
	f.size++
	for range bits.TrailingZeros64(uint64(f.size)) {
		last := len(f.roots) - 1
		leaf, f.roots = tlog.NodeHash(f.roots[last], leaf), f.roots[:last]
	}
	f.roots = append(f.roots, leaf)
}

func (f *frontier) root() tlog.Hash {
	root := f.roots[len(f.roots)-1]
	for i := len(f.roots) - 2; i >= 0; i-- {
		root = tlog.NodeHash(f.roots[i], root)
	}
	return root
}

func (f *frontier) check(leaf client.Leaf, now, earlier tlog.Tree) error {
	if leaf.Position != f.size+1 {
		return finding("event %d is missing: it was deleted", f.size+1)
	}
	var logged client.Event
	_ = json.Unmarshal(leaf.Body, &logged) // one that is not JSON fails by its hash
	if logged.Type == "change.accepted" && leaf.Done {
		f.unended[logged.ChangeID] = true
	} else if logged.Type == "change.finished" {
		delete(f.unended, logged.ChangeID)
	}
	hash := tlog.RecordHash(leaf.Body)
	switch f.add(hash); {
	case f.size > now.N: // newer than the head
		return nil
	case hash.String() != leaf.Hash:
		return finding("event %d is not what was hashed: it was edited, or swapped with another", f.size)
	case f.size == earlier.N && f.root() != earlier.Hash:
		return finding("the first %d events are not those that were checked before: history was rewritten, or restored from a backup", f.size)
	case f.size == now.N && f.root() != now.Hash:
		return finding("the events do not give the root that the server signed")
	}
	return agrees(leaf, logged)
}

// agrees holds what the history says of a change or an outside edit to what was logged.
func agrees(leaf client.Leaf, logged client.Event) error {
	if !slices.Contains([]string{"change.accepted", "change.finished", "target.drifted"}, logged.Type) {
		return nil
	}
	if told := leaf.History; told != nil && told.Time.Equal(logged.Time) {
		// A reference can change its letter case when the platform is first read.
		if told.Time = logged.Time; strings.EqualFold(told.Target.Ref, logged.Target.Ref) {
			told.Target.Ref = logged.Target.Ref
		}
		if reflect.DeepEqual(*told, logged) {
			return nil
		}
	}
	return finding("the history of %s does not agree with event %d", cmp.Or(logged.ChangeID, logged.Target.Name), leaf.Position)
}

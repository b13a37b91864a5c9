package keyring

import (
	"encoding/base64"
	"testing"
)

func TestAValueOpensOnlyWithItsKeyAndLabel(t *testing.T) {
	old, next := NewKey(), NewKey()
	sealed := New(old).Seal("row", []byte("text"))
	if got, err := New(next, old).Open(old.ID(), "row", sealed); err != nil || string(got) != "text" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := New(next).Open(old.ID(), "row", sealed); err == nil {
		t.Error("it opened without its key")
	}
	if _, err := New(old).Open(old.ID(), "another row", sealed); err == nil {
		t.Error("it opened under another label")
	}
}

func TestKeysAreReadAsPeopleCopyThem(t *testing.T) {
	key := Key{0: 0xfb, 1: 0xff}
	for _, text := range []string{key.Base64(), " " + key.Base64() + "\r\n", base64.RawURLEncoding.EncodeToString(key[:])} {
		if got, err := ParseKey(text); err != nil || got != key {
			t.Errorf("%q: %v", text, err)
		}
	}
	if _, err := ParseKey("c2hvcnQ="); err == nil {
		t.Error("a short key was taken")
	}
}

func TestHashKeepsItsPartsApart(t *testing.T) {
	key := NewKey()
	if key.Hash("p", []byte("ab"), []byte("c")) == key.Hash("p", []byte("a"), []byte("bc")) {
		t.Error("moving a boundary kept the hash")
	}
}

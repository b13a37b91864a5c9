// Package keyring encrypts stored values and makes keyed hashes of them.
package keyring

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// A Key is 256 secret bits.
type Key [32]byte

// NewKey returns a random key.
func NewKey() Key {
	var k Key
	rand.Read(k[:])
	return k
}

// ParseKey reads a key in base64, of either alphabet, padded or not.
func ParseKey(text string) (Key, error) {
	text = strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimSpace(text))
	raw, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil || len(raw) != len(Key{}) {
		return Key{}, errors.New("a key is 32 bytes in base64; make one with: openssl rand -base64 32")
	}
	return Key(raw), nil
}

// Base64 returns the form that ParseKey reads.
func (k Key) Base64() string { return base64.StdEncoding.EncodeToString(k[:]) }

// ID names the key without revealing it.
func (k Key) ID() string { return k.Hash("key id")[:12] }

// Hash returns a 128-bit keyed hash, in hex. Without the key nobody can test a
// guess at the parts. The purpose keeps hashes made for different uses apart.
func (k Key) Hash(purpose string, parts ...[]byte) string {
	mac := hmac.New(sha256.New, k[:])
	for _, part := range append([][]byte{[]byte(purpose)}, parts...) {
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write(part)
	}
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// A Ring encrypts under one key and decrypts under any that it holds.
type Ring struct {
	current string
	ciphers map[string]cipher.AEAD
}

// New returns a ring that encrypts under current.
func New(current Key, others ...Key) *Ring {
	r := &Ring{current: current.ID(), ciphers: map[string]cipher.AEAD{}}
	for _, k := range append([]Key{current}, others...) {
		// Neither can fail: the key's length is fixed by its type.
		block, _ := aes.NewCipher(k[:])
		r.ciphers[k.ID()], _ = cipher.NewGCMWithRandomNonce(block)
	}
	return r
}

// Current returns the id of the key that Seal uses.
func (r *Ring) Current() string { return r.current }

// Has reports whether the ring holds the key with that id.
func (r *Ring) Has(id string) bool { return r.ciphers[id] != nil }

// Seal encrypts with AES-GCM. The result opens only under the same label, so
// it cannot be moved to another row.
func (r *Ring) Seal(label string, plaintext []byte) []byte {
	return r.ciphers[r.current].Seal(nil, nil, plaintext, []byte(label))
}

// Open decrypts what Seal made under the key with that id.
func (r *Ring) Open(id, label string, ciphertext []byte) ([]byte, error) {
	if !r.Has(id) {
		return nil, fmt.Errorf("encryption key %s is not loaded", id)
	}
	plaintext, err := r.ciphers[id].Open(nil, nil, ciphertext, []byte(label))
	if err != nil {
		return nil, fmt.Errorf("stored value %s is damaged: %w", label, err)
	}
	return plaintext, nil
}

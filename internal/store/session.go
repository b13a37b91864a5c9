package store

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"
	"time"
)

// Wrap encrypts data into text that any replica can open for the same purpose, and that nobody else can read or alter.
func (s *Store) Wrap(purpose string, data []byte) string {
	return s.ring.Current() + "." + base64.RawURLEncoding.EncodeToString(s.ring.Seal("wrapped "+purpose, data))
}

// Unwrap returns what was given to Wrap, or ErrNotFound.
func (s *Store) Unwrap(purpose, text string) ([]byte, error) {
	keyID, encoded, _ := strings.Cut(text, ".")
	ciphertext, _ := base64.RawURLEncoding.DecodeString(encoded) // then it does not open
	data, err := s.ring.Open(keyID, "wrapped "+purpose, ciphertext)
	if err != nil {
		return nil, ErrNotFound
	}
	return data, nil
}

func (s *Store) sessionID(secret string) string { return s.hashKey.Hash("session", []byte(secret)) }

// StartSession keeps an identity until a time, and returns the secret that stands for it.
func (s *Store) StartSession(ctx context.Context, identity []byte, until time.Time) (secret string, _ error) {
	secret = rand.Text()
	id := s.sessionID(secret)
	return secret, s.q.InsertSession(ctx, id, s.Wrap(id, identity), until)
}

// Session returns the identity that a secret stands for, or ErrNotFound.
func (s *Store) Session(ctx context.Context, secret string) (identity []byte, err error) {
	id := s.sessionID(secret)
	wrapped, err := s.q.GetSession(ctx, id)
	if err == nil {
		identity, err = s.Unwrap(id, wrapped)
	}
	return identity, err
}

// EndSession ends a session on every replica.
func (s *Store) EndSession(ctx context.Context, secret string) error {
	return s.q.DeleteSession(ctx, s.sessionID(secret))
}

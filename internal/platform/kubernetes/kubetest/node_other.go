//go:build !linux

package kubetest

import "testing"

// StartWithNode skips the test.
func StartWithNode(t *testing.T, _ ...Image) *Cluster {
	t.Skip("a node needs Linux's namespaces")
	return nil
}

// StartWithAccounts does likewise.
func StartWithAccounts(t *testing.T, images ...Image) *Cluster { return StartWithNode(t, images...) }

// Package local knows this machine: its own addresses, and where Amend keeps files on it.
package local

import (
	"net/netip"
	"net/url"
)

// IsLoopback reports whether a host, given without a port, is this machine.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// IsSafeForSecrets reports whether what is sent to an address is encrypted, or never leaves this machine.
func IsSafeForSecrets(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname())
}

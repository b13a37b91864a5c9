// Package faulttest holds no code, only the tests that run the real server
// binary as several replicas while processes, Postgres and Azure misbehave.
package faulttest

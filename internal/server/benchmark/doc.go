// Package benchmark measures the built server on real Postgres against the
// simulator, beside the tools that people use otherwise. It has no tests;
// docs/performance.md has its command and its figures.
package benchmark

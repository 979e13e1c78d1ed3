// Package repo reads and writes repositories in restic's version 2 format:
// encrypted, authenticated, compressed, deduplicated and write-once.
//
// It knows nothing of Kubernetes. docs/repository.md describes the layout, the
// order of writes and the locks that make a repository safe to share with other
// davit and restic processes.
package repo

// Package mover is what runs beside a volume, and what davit asks of it. It holds
// both ends of each operation, and knows nothing of Kubernetes. serve.go has the
// table of operations, and package session the protocol.
//
// The mover walks, chunks and compresses a volume, or writes it back. Backup and
// Restore run in davit, which holds the key and does not trust the mover: davit
// hashes every chunk itself, builds the trees, and lets a mover refer to or
// receive only its own volume's chunks. record.go has the format of that data,
// and instant.go says how the copy of a volume in use comes to be of one instant.
//
// For a migration, movers copy to each other: see transfer.go and tunnel.go.
package mover

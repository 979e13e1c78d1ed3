//go:build !linux

package netns

import "errors"

// Check returns why this process cannot make a namespace.
func Check() error { return errors.New("a node needs Linux") }

// Isolate fails.
func Isolate() error { return Check() }

// Join fails.
func Join(int) error { return Check() }

// Outside runs f.
func Outside(f func() error) error { return f() }

//go:build !linux

package postgrestest

import "syscall"

func notAsRoot() *syscall.SysProcAttr { return nil }

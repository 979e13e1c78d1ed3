//go:build !linux

package lab

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
)

func supervisorAttributes(bool) *syscall.SysProcAttr { return nil }

func dieWithParent(*exec.Cmd) {}

func checkCgroups() error { return errors.ErrUnsupported }

func (*supervisor) makeHub() error { return errors.ErrUnsupported }

func (*supervisor) startNodes(context.Context, *controlPlane) error { return errors.ErrUnsupported }

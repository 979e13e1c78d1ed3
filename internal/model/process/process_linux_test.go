package process

import (
	"fmt"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestEnded(t *testing.T) {
	reaped, zombie := exec.Command("true"), exec.Command("true")
	if err := reaped.Run(); err != nil {
		t.Fatal(err)
	}
	if err := zombie.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = zombie.Wait() }()
	if err := unix.Waitid(unix.P_PID, zombie.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	for mark, want := range map[string]bool{
		Self():                   false,
		Mark(reaped.Process.Pid): true,
		Mark(zombie.Process.Pid): true,
		Mark(-1):                 false,
		"":                       false,

		fmt.Sprint("elsewhere/", reaped.Process.Pid): false,
		fmt.Sprint("/", reaped.Process.Pid):          false,
	} {
		if got := Ended(mark); got != want {
			t.Errorf("Ended(%q) = %v, want %v", mark, got, want)
		}
	}
}

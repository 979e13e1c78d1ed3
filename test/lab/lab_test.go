package lab

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"davit.dev/davit/test/lab/need"
)

func TestMain(m *testing.M) {
	Init()
	if len(os.Args) == 2 && os.Args[1] == "own-a-lab" {
		ownALab()
	}
	os.Exit(m.Run())
}

// ownALab prints the folder of a new lab, and waits to be killed.
func ownALab() {
	l, err := Start(Options{Clusters: WithoutNodes[:1]})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println(l.Dir)
	time.Sleep(startTimeout)
	os.Exit(1)
}

func needControlPlane(t *testing.T) {
	t.Helper()
	for _, name := range append([]string{"kube-apiserver"}, controlPlanePrograms...) {
		need.Program(t, name)
	}
}

func TestLabGoesWithItsOwner(t *testing.T) {
	t.Parallel()
	needControlPlane(t)
	owner := exec.CommandContext(t.Context(), os.Args[0], "own-a-lab")
	stdout, err := owner.StdoutPipe()
	need.Available(t, err)
	need.Available(t, owner.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	l, err := Open(strings.TrimSpace(line))
	need.Available(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", l.Kubeconfig())
	need.Available(t, err)

	need.Available(t, owner.Process.Kill())
	_ = owner.Wait()
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		if _, err := os.Stat(l.Dir); err != nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", l.Dir)
		}
	}
	if conn, err := net.Dial("tcp", strings.TrimPrefix(config.Host, "https://")); err == nil {
		_ = conn.Close()
		t.Error("the API server is still running")
	}
}

func TestFailedStartShowsTheServersLog(t *testing.T) {
	t.Parallel()
	needControlPlane(t)
	_, err := Start(Options{Clusters: []Cluster{{Name: "bad", APIServerFlags: []string{"--no-such-flag"}}}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v", err)
	}
}

func TestStartLeavesOtherPeoplesFoldersAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := Start(Options{Dir: dir, Clusters: WithoutNodes}); err == nil {
		t.Error("a lab started in a folder that it would delete")
	}
	if _, err := os.Stat(dir); err != nil {
		t.Error(err)
	}
}

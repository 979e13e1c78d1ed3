package programs

import (
	"os"
	"regexp"
	"testing"
)

var moduleVersion = regexp.MustCompile(`(?m)(?:^\t|=> )(\S+) (v\S+)(?: // indirect)?$`)

// versions returns what a go.mod builds with, given that its replace directives come last.
func versions(mod []byte) map[string]string {
	found := map[string]string{}
	for _, match := range moduleVersion.FindAllSubmatch(mod, -1) {
		found[string(match[1])] = string(match[2])
	}
	return found
}

// One module at another version can make the sidecars compile all of client-go again.
func TestSidecarsShareDavitsCompiledPackages(t *testing.T) {
	mod, err := os.ReadFile("../../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := versions(mod), versions(sidecarsMod)
	if theirs["k8s.io/client-go"] == "" {
		t.Fatalf("client-go is not among %v", theirs)
	}
	for module, version := range theirs {
		if want := ours[module]; want != "" && want != version {
			t.Errorf("sidecars.mod has %s at %s: replace it with davit's %s", module, version, want)
		}
	}
}

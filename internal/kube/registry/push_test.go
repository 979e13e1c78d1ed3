package registry

import "testing"

func TestTargetMustNameARegistry(t *testing.T) {
	for target, want := range map[string]string{
		"registry.example.com/davit":       "registry.example.com/davit:dev",
		"localhost:5000/a/davit:v1":        "localhost:5000/a/davit:v1",
		"davit":                            "",
		"team/davit:v1":                    "",
		"https://registry.example.com/x":   "",
		"registry.example.com/davit@sha25": "",
	} {
		tag, err := parseTarget(Options{Target: target}, "dev")
		if (err != nil) != (want == "") || err == nil && tag.Name() != want {
			t.Errorf("%s: got %q, %v; want %q", target, tag, err, want)
		}
	}
}

package programs

import (
	"encoding/json"
	"os"
)

// ModuleDir returns the folder of a Go module, given as PATH@VERSION, which it downloads if need be.
func ModuleDir(module string) (string, error) {
	// Outside the checkout, whose go.sum must not change.
	out, err := run(os.TempDir(), "go", "mod", "download", "-json", module)
	if err != nil {
		return "", err
	}
	var found struct{ Dir string }
	err = json.Unmarshal([]byte(out), &found)
	return found.Dir, err
}

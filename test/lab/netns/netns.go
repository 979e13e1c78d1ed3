// Package netns moves a process into the lab's network namespace, from which
// nothing can leave the machine.
package netns

import "os"

// OutsideEnv holds the path of the namespace that the process came from.
const OutsideEnv = "DAVIT_LAB_OUTSIDE"

// Inside reports whether the process, or an ancestor, has moved.
func Inside() bool { return os.Getenv(OutsideEnv) != "" }

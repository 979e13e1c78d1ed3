package lease

import (
	"crypto/rand"
	"fmt"
	"os"

	"davit.dev/davit/internal/model/object"
)

// processAnnotation holds the holder's process.Mark.
const processAnnotation = object.Prefix + "process"

func newHolder(purpose string) string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s, process %d on %s (%s)", purpose, os.Getpid(), host, rand.Text()[:6])
}

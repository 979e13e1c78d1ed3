package repository

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"davit.dev/davit/internal/model/report"
)

// bandwidthFlag is bytes per second. A bare number is KiB, as in restic and rsync.
type bandwidthFlag int64

var bandwidthSyntax = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?) ?(?:([kmg])(i?)b?)?(?:/s)?$`)

func (b *bandwidthFlag) Type() string { return "size" }

func (b *bandwidthFlag) String() string {
	if *b == 0 {
		return ""
	}
	return report.Size(int64(*b))
}

func (b *bandwidthFlag) Set(value string) error {
	parts := bandwidthSyntax.FindStringSubmatch(strings.ToLower(value))
	if parts == nil {
		return errors.New("use a size such as 500KiB or 20MiB")
	}
	size, _ := strconv.ParseFloat(parts[1], 64) // the pattern admits only numbers
	base := 1024.0
	if parts[2] != "" && parts[3] == "" {
		base = 1000
	}
	for range strings.Index("kmg", parts[2]) + 1 {
		size *= base
	}
	if size > 0 && size < 1000 {
		return errors.New("the least is 1KB")
	}
	*b = bandwidthFlag(size)
	return nil
}

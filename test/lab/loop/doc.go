// Package loop makes block devices of files.
package loop

package registry

import (
	"compress/gzip"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// readArchive returns the one image in a file, and its tag.
func readArchive(path string) (v1.Image, string, error) {
	open := func() (io.ReadCloser, error) { return openTar(path) }
	image, err := tarball.Image(open, nil)
	if err != nil {
		return nil, "", err
	}
	manifest, err := tarball.LoadManifest(open)
	if err != nil {
		return nil, "", err
	}
	for _, saved := range manifest[0].RepoTags {
		if tag, err := name.NewTag(saved); err == nil {
			return image, tag.TagStr(), nil
		}
	}
	return image, name.DefaultTag, nil
}

func openTar(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if unzipped, err := gzip.NewReader(f); err == nil {
		return struct {
			io.Reader
			io.Closer
		}{unzipped, f}, nil
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Package image packs programs of this machine into container images, with no
// container engine and no registry.
package image

import (
	"errors"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// An Image is a named image, held in memory.
type Image struct {
	Name    string
	content v1.Image
}

func assemble(tag string, config v1.Config, layers ...*layer) (Image, error) {
	if runtime.GOOS != "linux" {
		return Image{}, errors.New("images are packed from this machine's programs, which must be Linux ones: use the Dockerfile")
	}
	content, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return Image{}, err
	}
	for _, l := range layers {
		data, err := l.tar()
		if err != nil {
			return Image{}, err
		}
		// Compressing would take longer than everything else together.
		if content, err = mutate.AppendLayers(content, static.NewLayer(data, types.DockerUncompressedLayer)); err != nil {
			return Image{}, err
		}
	}
	return Image{Name: tag, content: content}, nil
}

// ID identifies the image's content.
func (i Image) ID() (string, error) {
	hash, err := i.content.ConfigName()
	return hash.Hex, err
}

// Save writes the image in the format of `docker save`.
func (i Image) Save(w io.Writer) error {
	tag, err := name.NewTag(i.Name)
	if err != nil {
		return err
	}
	return tarball.Write(tag, i.content, w)
}

// Write saves the image to a file.
func (i Image) Write(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(i.Save(f), f.Close())
}

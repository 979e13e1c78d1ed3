package inventory

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

const (
	// partSize leaves room below the 1 MiB that a Secret may hold.
	partSize = 768 << 10
	// maxUnpacked bounds what a damaged record can make a reader allocate.
	maxUnpacked = 1 << 30
)

var errPartMissing = errors.New("a part is missing")

func pack(value any) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, nil), nil
}

func unpack(content []byte, into any) error {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxUnpacked))
	if err != nil {
		return err
	}
	defer decoder.Close()
	plain, err := decoder.DecodeAll(content, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, into)
}

func partName(app string, content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("davit-app-part.%s.%x", ID(app), sum[:10])
}

func (s *Store) writeParts(ctx context.Context, app *App, content []byte) ([]string, error) {
	var names []string
	group, ctx := errgroup.WithContext(ctx)
	for part := range slices.Chunk(content, partSize) {
		secret := newSecret(partName(app.Name, part), partLabel, app.Name, map[string][]byte{contentKey: part})
		secret.Immutable = new(true)
		names = append(names, secret.Name)
		group.Go(func() error {
			_, err := cluster.Secrets.Create(ctx, s.client, s.namespace, secret, cluster.WriteOptions{})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return err
		})
	}
	return names, group.Wait()
}

func (s *Store) readParts(ctx context.Context, h *head, names []string) ([]byte, error) {
	parts := make([][]byte, len(names))
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		group.Go(func() error {
			secret, err := cluster.Secrets.Get(ctx, s.client, s.namespace, name)
			switch {
			case apierrors.IsNotFound(err):
				return h.damaged(fmt.Errorf("%w: Secret %s", errPartMissing, name))
			case err != nil:
				return s.failure("read the inventory", h.Name, err)
			case partName(h.Name, secret.Data[contentKey]) != name:
				return h.damaged(fmt.Errorf("its part %s was changed", name))
			}
			parts[i] = secret.Data[contentKey]
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return bytes.Join(parts, nil), nil
}

func (s *Store) removeParts(ctx context.Context, app string, keep []string) error {
	parts, err := s.client.ListAll(ctx, cluster.Secrets.Resource, cluster.ListOptions{
		Namespace:     s.namespace,
		LabelSelector: fmt.Sprintf("%s=%s,%s=%s", object.InventoryLabel, partLabel, appLabel, ID(app)),
		MetadataOnly:  true,
	})
	for _, part := range parts {
		if !slices.Contains(keep, part.Key.Name) {
			err = errors.Join(err, cluster.Secrets.Delete(ctx, s.client, s.namespace, part.Key.Name, cluster.DeleteOptions{UID: part.UID}))
		}
	}
	return err
}

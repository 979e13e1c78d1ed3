package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
)

// A pod with no controller has to be deleted before its claims hold still, and so
// before the undo backup that has their data. It gets an undo backup of its own
// first, which this annotation names on those claims. Whichever attempt then
// copies the claims puts the pod beside them.
const endedAnnotation = rewrite.RestoreAnnotationPrefix + "ended-pods"

func noteEnded(ctx context.Context, client *cluster.Client, claims []object.Key, backup string) error {
	for _, key := range claims {
		claim, err := cluster.Claims.Get(ctx, client, key.Namespace, key.Name)
		if err == nil {
			names := strings.TrimSpace(backup + " " + claim.Annotations[endedAnnotation]) // The newest comes first.
			_, err = cluster.Claims.Merge(ctx, client, key.Namespace, key.Name,
				&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{endedAnnotation: names}}})
		}
		if err != nil {
			return fmt.Errorf("name it on %s: %w", key.Short(), err)
		}
	}
	return nil
}

func storeEndedPods(ctx context.Context, r *repo.Repository, claims []*object.Object, manifest *archive.Manifest, store storeFunc) error {
	for _, claim := range claims {
		pods, err := endedPods(ctx, r, claim)
		if err != nil {
			return fmt.Errorf("read the pods that were deleted for the copy of %s: %w", claim.Key.Short(), err)
		}
		for _, pod := range pods {
			if slices.ContainsFunc(manifest.Objects, func(entry archive.Entry) bool { return entry.Key == pod.Key }) {
				continue
			}
			if err := store(pod); err != nil {
				return err
			}
			manifest.Objects = append(manifest.Objects, archive.Entry{Key: pod.Key, Reason: "was ended for the copy"})
		}
	}
	return nil
}

// endedPods returns the pods that were deleted so that a claim holds still, newest first.
func endedPods(ctx context.Context, r *repo.Repository, claim *object.Object) (pods []*object.Object, _ error) {
	names := strings.Fields(claim.Annotation(endedAnnotation))
	if len(names) == 0 {
		return nil, nil
	}
	backups, err := archive.List(ctx, r)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		i := slices.IndexFunc(backups, func(b archive.Info) bool { return b.Name == name && b.Series == archive.Undo })
		if i < 0 {
			continue // It has expired, or lies in another repository.
		}
		saved, err := archive.OpenInfo(ctx, r, backups[i])
		if err != nil {
			return nil, err
		}
		// Whoever can annotate the claim must not draw in anything else.
		keys := slices.DeleteFunc(saved.Keys(), func(key object.Key) bool { return !key.Is(object.Pod) || key.Namespace != claim.Key.Namespace })
		for _, key := range keys {
			pod, err := saved.Object(ctx, key)
			if err != nil {
				return nil, err
			}
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

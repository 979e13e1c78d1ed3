package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The parts of the snapshot API that the stand-in reads and writes.
type (
	snapshotClass struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Driver            string `json:"driver"`
		DeletionPolicy    string `json:"deletionPolicy"`
	}
	snapshot struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Class  string `json:"volumeSnapshotClassName"`
			Source struct {
				Claim string `json:"persistentVolumeClaimName"`
			} `json:"source"`
		} `json:"spec"`
		Status *snapshotStatus `json:"status"`
	}
	snapshotStatus struct {
		Content      string             `json:"boundVolumeSnapshotContentName,omitempty"`
		CreationTime *metav1.Time       `json:"creationTime,omitempty"`
		ReadyToUse   bool               `json:"readyToUse"`
		RestoreSize  *resource.Quantity `json:"restoreSize,omitempty"`
		Error        *snapshotError     `json:"error,omitempty"`
	}
	snapshotError struct {
		Message string `json:"message"`
	}
	content struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              contentSpec `json:"spec"`
	}
	contentSpec struct {
		Driver         string                 `json:"driver"`
		DeletionPolicy string                 `json:"deletionPolicy"`
		Class          string                 `json:"volumeSnapshotClassName"`
		Snapshot       corev1.ObjectReference `json:"volumeSnapshotRef"`
		Source         struct {
			VolumeHandle string `json:"volumeHandle"`
		} `json:"source"`
	}
	contentStatus struct {
		Handle      string `json:"snapshotHandle"`
		ReadyToUse  bool   `json:"readyToUse"`
		RestoreSize int64  `json:"restoreSize"`
	}
)

func snapshotPath(namespace, name string) string {
	return "/apis/" + snapshotAPI + "/namespaces/" + namespace + "/volumesnapshots/" + name
}

func (c *controller) syncSnapshots(ctx context.Context) error {
	// Contents are listed first, so that none seems to lack a snapshot that it has.
	contents, err := list[content](ctx, c.api, contentsPath)
	if err != nil {
		return err
	}
	snapshots, err := list[snapshot](ctx, c.api, snapshotsPath)
	if err != nil {
		return err
	}
	for _, s := range snapshots {
		if s.Status != nil || s.Spec.Source.Claim == "" {
			continue
		}
		status, failure := c.takeSnapshot(ctx, &s)
		if failure != nil {
			status = snapshotStatus{Error: &snapshotError{Message: failure.Error()}}
		}
		err = errors.Join(err, c.api.setStatus(ctx, snapshotPath(s.Namespace, s.Name), status))
	}
	for _, item := range contents {
		used := slices.ContainsFunc(snapshots, func(s snapshot) bool { return s.UID == item.Spec.Snapshot.UID })
		if !used && item.Spec.Driver == SnapshotDriver && item.Spec.DeletionPolicy == "Delete" {
			err = errors.Join(err, c.deleteExactly(ctx, contentsPath, item.ObjectMeta), c.Disks.remove(item.Name))
		}
	}
	return err
}

func (c *controller) takeSnapshot(ctx context.Context, s *snapshot) (snapshotStatus, error) {
	if s.Spec.Class == "" {
		return snapshotStatus{}, errors.New("the snapshot names no VolumeSnapshotClass, and there is no default")
	}
	var class snapshotClass
	var claim corev1.PersistentVolumeClaim
	err := errors.Join(
		c.api.Get(ctx, snapshotClassesPath+"/"+s.Spec.Class, &class),
		c.api.Get(ctx, "/api/v1/namespaces/"+s.Namespace+"/persistentvolumeclaims/"+s.Spec.Source.Claim, &claim),
	)
	if err != nil {
		return snapshotStatus{}, err
	}
	if class.Driver != SnapshotDriver {
		return snapshotStatus{}, fmt.Errorf("the driver %s is not installed", class.Driver)
	}
	name := "snapcontent-" + string(s.UID)
	if err := c.Disks.snapshot(claim.Spec.VolumeName, name); err != nil {
		return snapshotStatus{}, err
	}
	item := content{
		TypeMeta:   metav1.TypeMeta{APIVersion: snapshotAPI, Kind: "VolumeSnapshotContent"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: contentSpec{
			Driver: class.Driver, DeletionPolicy: class.DeletionPolicy, Class: class.Name,
			Snapshot: corev1.ObjectReference{Namespace: s.Namespace, Name: s.Name, UID: s.UID},
		},
	}
	item.Spec.Source.VolumeHandle = claim.Spec.VolumeName
	if err := c.api.Create(ctx, contentsPath, item); err != nil {
		return snapshotStatus{}, err
	}
	size := claim.Status.Capacity.Storage()
	err = c.api.setStatus(ctx, contentsPath+"/"+name, contentStatus{Handle: name, ReadyToUse: true, RestoreSize: size.Value()})
	return snapshotStatus{Content: name, CreationTime: new(metav1.Now()), ReadyToUse: true, RestoreSize: size}, err
}

// sourceSnapshot returns the name of the disk that a claim is to be a copy of.
func (c *controller) sourceSnapshot(ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (string, error) {
	source := claim.Spec.DataSource
	if source.Kind != "VolumeSnapshot" || class.Provisioner != SnapshotDriver {
		return "", fmt.Errorf("class %s cannot fill a volume from a %s", class.Name, source.Kind)
	}
	var s snapshot
	if err := c.api.Get(ctx, snapshotPath(claim.Namespace, source.Name), &s); err != nil {
		return "", err
	}
	if s.Status == nil || !s.Status.ReadyToUse {
		return "", fmt.Errorf("snapshot %s is not ready", s.Name)
	}
	if size := s.Status.RestoreSize; size != nil && claim.Spec.Resources.Requests.Storage().Cmp(*size) < 0 {
		return "", fmt.Errorf("the claim is smaller than snapshot %s", s.Name)
	}
	return s.Status.Content, nil
}

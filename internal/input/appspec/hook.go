package appspec

import "slices"

// Point is a moment in an app's life at which hooks run. Inventories store these words.
type Point string

// The points.
const (
	PreInstall Point = "pre-install"
	PreUpgrade Point = "pre-upgrade"
	// Sync is among the manifests: a hook runs with those whose order is its own.
	Sync        Point = "sync"
	PostInstall Point = "post-install"
	PostUpgrade Point = "post-upgrade"
	SyncFail    Point = "sync-fail"
	PreDelete   Point = "pre-delete"
	PostDelete  Point = "post-delete"
)

// Hook says when a manifest that is no lasting part of its app is created and deleted.
type Hook struct {
	// Points is empty for a manifest that is never applied, such as a chart's test.
	Points []Point
	// AwaitsReady says that the app must be ready before the hook runs after it.
	AwaitsReady bool
	// These say when the object is deleted: before it is made again, or once it has run.
	DeleteBefore, DeleteSucceeded, DeleteFailed bool
	// OutlastsPoint puts the deletion off until the end of the run, for later hooks that need the object.
	OutlastsPoint bool
}

// RunsAt reports whether the hook has any of the points.
func (h *Hook) RunsAt(points ...Point) bool {
	return slices.ContainsFunc(points, func(p Point) bool { return slices.Contains(h.Points, p) })
}

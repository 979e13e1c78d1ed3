package draft

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/restore/target"
)

// Referents returns the objects of the target that Skip looks at.
func (d *Draft) Referents() []object.Key {
	keys := sets.New[object.Key]()
	for _, it := range d.Items {
		if owner, recreated := d.Recreator(it); recreated && it.Skip == "" && d.Item(owner) == nil {
			keys.Insert(owner)
		} else if it.Key.Is(rewrite.VolumeSnapshot) {
			keys.Insert(it.Key)
		}
	}
	return keys.UnsortedList()
}

// Skip leaves to their controllers the objects that those make again, and accounts for what goes with skipped objects.
func (d *Draft) Skip(live target.Lookup) (findings report.Findings) {
	for _, it := range d.Items {
		switch owner, recreated := d.Recreator(it); {
		case it.Key.Is(rewrite.VolumeSnapshot) && live(it.Key) == nil:
			findings = append(findings, report.SnapshotSkipped.On(it.Key, "%s is not restored, since it %s", it.Key.Short(), it.Skip))
		case it.Skip != "" && d.isMissed(it):
			findings = append(findings, report.LeftToPlatform.On(it.Key, "%s is not restored, since it %s", it.Key.Short(), it.Skip).
				Remedyf("do its work by the target's own means, or install that and restore again").AsWarning())
		case !recreated || it.Skip != "":
		case d.Item(owner) != nil || live(owner) != nil:
			it.Skip = "is left to " + owner.Short()
		case rewrite.IsOperatorsPod(it.Source):
			it.Skip = "is left to " + owner.Short()
			findings = append(findings, report.OperatorMissing.On(it.Key,
				"%s %s, which is neither restored nor in the target", it.Key.Short(), it.Skip).Remedyf("restore that with it"))
		}
	}
	for _, it := range d.Items {
		for _, reference := range it.Owners {
			key := d.ownerKey(object.NewKey(object.OwnerKind(reference), true, reference.Name, it.Source.Key.Namespace))
			if owner := d.Item(key); owner != nil && owner.Skip != "" || key.Is(object.Node) {
				it.SkippedOwners = append(it.SkippedOwners, key)
			}
		}
	}
	return findings
}

// Recreator returns the controller, in the target, that makes an item again, if one does.
func (d *Draft) Recreator(it *Item) (object.Key, bool) {
	owner, recreated := rewrite.RecreatedBy(it.Source)
	return d.ownerKey(owner), recreated
}

// ownerKey takes an owner's key with the namespace of what it owns, and returns its key in the target.
func (d *Draft) ownerKey(owner object.Key) object.Key {
	if resource, served := d.Catalog.Lookup(owner.GroupKind()); served {
		owner = resource.Key(owner.Namespace, owner.Name)
	}
	return d.Mappings.Key(owner)
}

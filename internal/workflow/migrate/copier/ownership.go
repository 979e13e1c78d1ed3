package copier

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/rsync"
)

// userChosen reports whether the user has named whose the copy's files become.
func userChosen(movers dispatch.Settings) bool {
	return movers.MoverRunAsUser != nil && *movers.MoverRunAsUser != 0
}

// learnUser goes by the app's processes where its pods' specs name no user. With
// one user that is all there is to know. Otherwise the files have a say.
func learnUser(id capture.Identity, app dispatch.AppUsers, movers dispatch.Settings) (_ capture.Identity, asksFiles bool) {
	if app.Declared || id.IsRoot() || userChosen(movers) {
		return id, false
	}
	if len(app.Users) > 0 {
		first := app.Users[0]
		id.User, id.Group, id.Groups = first.User, cmp.Or(movers.MoverRunAsGroup, first.Group), slices.Concat(id.Groups, first.Groups)
	}
	return id, len(app.Users) != 1
}

// writerFor returns who the destination's mover runs as, given the app's identity as it is admitted there.
func writerFor(id capture.Identity, groups []int64) capture.Identity {
	if id.Groups = slices.Concat(id.Groups, groups); id.FSGroup == nil && !id.IsRoot() {
		// A new file system is root's, and only an fsGroup lets another user write to it.
		id.FSGroup = cmp.Or(id.Group, new(id.User))
	}
	return id
}

// describeOwnership says what follows from whether the kubelet changes the owner of a volume's files, and why.
func describeOwnership(chowns bool, why string, fsGroup *int64, writer capture.Identity) string {
	switch {
	case chowns && fsGroup != nil:
		return fmt.Sprintf("the kubelet gives the files to fsGroup %d (%s), so neither root nor a given user is needed", *fsGroup, why)
	case chowns:
		why = "the app sets no fsGroup"
	}
	if writer.IsRoot() {
		return fmt.Sprintf("the kubelet leaves ownership alone (%s); the root mover keeps it", why)
	}
	return fmt.Sprintf("the kubelet leaves ownership alone (%s); the files will belong to user %d, "+
		"and keeping other owners takes --run-as-root or --run-as-user", why, writer.User)
}

// readerOf returns the user other than root who owns most files, from among
// the app's users if any are known. With none it returns the present one.
func readerOf(owners rsync.Owners, users []capture.Identity, present capture.Identity) capture.Identity {
	for _, owner := range owners.ByCount() {
		i := slices.IndexFunc(users, func(id capture.Identity) bool { return id.User == int64(owner) })
		switch {
		case i >= 0:
			present.User, present.Group, present.Groups = users[i].User, users[i].Group, slices.Concat(present.Groups, users[i].Groups)
			return present
		case len(users) == 0 && owner != 0:
			present.User, present.Group = int64(owner), new(int64(owner))
			return present
		}
	}
	return present
}

// ownersToKeep leaves out those whose files are meant to follow the app, where OpenShift gives it another user.
func ownersToKeep(owners rsync.Owners, app int64, reassigns func(user int64) bool) rsync.Owners {
	kept := maps.Clone(owners)
	if reassigns(app) {
		maps.DeleteFunc(kept, func(user uint32, _ int64) bool { return reassigns(int64(user)) })
	}
	return kept
}

// ownership is what decides whether an app can use its files after a copy.
type ownership struct {
	// owners are those at the source, and writer the one user whom the copy's files get, or root.
	owners rsync.Owners
	writer int64
	app    dispatch.AppUsers
	// chosen says that the user named the writer, and groupOpens that the kubelet gives the files to the app's fsGroup.
	chosen, groupOpens bool
}

// judge returns the owners that the copy cannot keep, and those of them whom the app may need.
func (o ownership) judge() (lost, needed []uint32) {
	for _, owner := range o.owners.ByCount() {
		if o.writer == 0 || int64(owner) == o.writer {
			continue
		}
		lost = append(lost, owner)
		runsAs := slices.ContainsFunc(o.app.Users, func(id capture.Identity) bool { return id.User == int64(owner) })
		if owner != 0 && !o.chosen && !o.groupOpens && (runsAs || o.app.Unknown) {
			needed = append(needed, owner)
		}
	}
	return lost, needed
}

// check refuses a copy that would lock the app out of its files.
func (o ownership) check(claim object.Key) (report.Findings, error) {
	switch lost, needed := o.judge(); {
	case len(needed) > 0:
		return nil, report.Refusef("%s has files of user %d, whom the app may run as, and the copy would give them to user %d: label "+
			"the namespace %s=privileged and give %s to keep every owner, or choose one with %s",
			claim.Short(), needed[0], o.writer, enforceLabel, report.Setting("runAsRoot"), report.Setting("runAsUser"))
	case len(lost) > 0:
		return report.Findings{
			report.OwnersChanged.On(claim, "%s has files of user %d, which the copy gives to user %d", claim.Short(), lost[0], o.writer).
				Remedyf("label the namespace %s=privileged and give %s to keep every owner", enforceLabel, report.Setting("runAsRoot")),
		}, nil
	}
	return nil, nil
}

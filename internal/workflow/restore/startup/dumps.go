package startup

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/restore/claims"
)

// Dumps accounts for each torn volume that the app gets, and of which the backup has a dump.
func (w Work) Dumps(all claims.List) (findings report.Findings) {
	recorded := w.env.Backup.Manifest.AllFindings()
	for _, f := range slices.Concat(recorded.With(report.VolumeDumped), recorded.With(report.DumpLoadedByHook)) {
		if key, hooked := w.recipientOf(f, all); key != (object.Key{}) {
			findings = append(findings, judgeDump(f, w.env.Backup.Info.Name, key, hooked))
		}
	}
	return findings
}

// judgeDump turns a backup's finding about a torn volume into the restore's. Unless
// a hook of this restore loads the dump, the app starts on the torn files.
func judgeDump(stored report.Finding, backup string, key object.Key, hooked bool) report.Finding {
	if hooked && stored.Code == report.DumpLoadedByHook {
		return report.DumpLoadedByHook.On(key, "in backup %s, %s", backup, stored.Message)
	}
	f := report.VolumeDumped.On(key, "in backup %s, %s", backup, stored.Message)
	f.Severity = report.Gap
	return f.Remedyf("load that dump before you rely on the application, and accept this with %s",
		report.Setting("allow").To(string(f.Code)))
}

// recipientOf returns the target's key of a torn volume, or zero if the app does
// not get it, and whether the hooks of a workload that uses it are due.
func (w Work) recipientOf(torn report.Finding, all claims.List) (key object.Key, hooked bool) {
	for _, c := range all {
		// A claim that an earlier run has filled is still torn, unless that run had a hook to load the dump.
		stillTorn := c.Decision.Fate == claims.Identical && torn.Code == report.VolumeDumped
		if c.Source.Key == torn.Key && (c.Writes() || stillTorn) {
			return c.Key, slices.ContainsFunc(w.duties, func(d *duty) bool { return d.hooks == dueNow && slices.Contains(d.claims, c) })
		}
	}
	for _, d := range w.duties {
		for _, p := range d.fills {
			if i := slices.IndexFunc(p.volumes, func(v podVolume) bool { return v.stored.Key == torn.Key }); i >= 0 && p.created {
				return p.volumes[i].key, d.hooks == dueNow
			}
		}
	}
	return object.Key{}, false
}

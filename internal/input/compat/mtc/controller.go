package mtc

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/report"
)

// flags gives davit's flag for each field of a MigrationController that it acts on.
var flags = func() map[string]string {
	names := []string{
		"rsync_opt_archive", "rsync_opt_partial", "rsync_opt_delete", "rsync_opt_hardlinks", "rsync_opt_bwlimit",
		"rsync_opt_info", "rsync_opt_extras", "rsync_backoff_limit", "src_supplemental_groups", "target_supplemental_groups",
	}
	for _, pod := range []string{"source_rsync_pod_", "target_rsync_pod_", "stunnel_pod_"} {
		names = append(names, pod+"cpu_limits", pod+"cpu_requests", pod+"memory_limits", pod+"memory_requests")
	}
	flags := map[string]string{"rsync_endpoint_type": "endpoint-type", "migration_rsync_privileged": "run-as-root"}
	for _, name := range names {
		flags[name] = strings.ReplaceAll(name, "_", "-")
	}
	return flags
}()

// Settings turns a MigrationController's fields into settings, by the names of
// davit's flags, and lists the fields that are left over.
func Settings(fields map[string]string) (settings map[string]string, unused []string) {
	settings = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if flag, ok := flags[name]; ok {
			settings[flag] = fields[name]
		} else if likely := report.Nearest(name, slices.Sorted(maps.Keys(flags))); likely != "" {
			unused = append(unused, name+` (did you mean "`+likely+`"?)`)
		} else {
			unused = append(unused, name)
		}
	}
	return settings, unused
}

// Fields returns a MigrationController's spec as text. Its schema is open, so
// people write numbers and booleans both with quotes and without.
func Fields(controller []byte) map[string]string {
	fields := map[string]string{}
	for name, value := range gjson.GetBytes(controller, "spec").Map() {
		if value.Type != gjson.Null {
			fields[name] = value.String()
		}
	}
	return fields
}

func (m *Migration) readController(d manifest.Document) error {
	if spec := gjson.GetBytes(d.JSON, "spec"); !spec.IsObject() {
		return d.Errorf("the MigrationController has no spec: put its settings under spec")
	}
	settings, unused := Settings(Fields(d.JSON))
	m.Settings[0] = settings
	for _, text := range unused {
		name, _, _ := strings.Cut(text, " ")
		m.Unused = append(m.Unused, d.Field("spec."+name).Position.String()+": spec."+text)
	}
	return nil
}

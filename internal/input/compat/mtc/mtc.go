// Package mtc reads the files of the Migration Toolkit for Containers:
// MigrationController, MigPlan and MigMigration.
package mtc

import (
	"fmt"
	"strconv"
	"strings"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
)

// Group is the API group of MTC's kinds.
const Group = "migration.openshift.io"

// Controllers is the kind that holds the settings for all of a cluster's migrations.
var Controllers = object.Resource{
	Group: Group, Version: "v1alpha1", Kind: "MigrationController", Plural: "migrationcontrollers", Namespaced: true,
}

// ControllerNamespace is where MTC keeps its MigrationController.
const ControllerNamespace = "openshift-migration"

// A Migration is what a set of files asks for.
type Migration struct {
	// Settings are by the names of davit's flags: first the MigrationController's,
	// then the MigMigration's, which beat them.
	Settings [2]map[string]string

	Namespaces        []string
	NamespaceMappings map[string]string
	IncludeResources  []string
	Selector          string
	Volumes           []Volume

	// Action is what the MigMigration asks for, if there is one.
	Action Action
	// Unused has a line for each field that davit does not act on.
	Unused []string
}

// An Action is the step that a MigMigration runs.
type Action string

// The actions. A cancelled migration is one to roll back.
const (
	Stage    Action = "stage"
	Cutover  Action = "cutover"
	Rollback Action = "rollback"
)

// A Volume is the choice that a plan makes for one claim.
type Volume struct {
	Claim object.Key
	Skip  bool
	// These are empty where the source's claim decides.
	StorageClass, AccessMode, Capacity string
}

// Read takes at most one document of each of the three kinds. MTC's other kinds
// are listed as unused.
func Read(documents []manifest.Document) (*Migration, error) {
	m := new(Migration)
	readers := map[string]func(manifest.Document) error{
		Controllers.Kind: m.readController, "MigPlan": m.readPlan, "MigMigration": m.readMigration,
	}
	seen := map[string]manifest.Document{}
	for _, d := range documents {
		kind := d.Kind()
		if !strings.HasPrefix(d.APIVersion(), Group+"/") {
			return nil, d.Errorf("%s of %q is not a MigrationController, MigPlan or MigMigration of %s", kind, d.APIVersion(), Group)
		}
		if first, twice := seen[kind]; twice {
			return nil, d.Errorf("a second %s, after the one at %s: give one for each migration", kind, first.Position)
		}
		switch read := readers[kind]; {
		case read != nil:
			seen[kind] = d
			if err := read(d); err != nil {
				return nil, err
			}
		case kind == "MigCluster" || kind == "MigStorage" || kind == "MigHook" || kind == "MigAnalytic":
			m.Unused = append(m.Unused, fmt.Sprintf("%s: the whole %s", d.Position, kind))
		default:
			return nil, d.Errorf("davit does not read %s: give a MigrationController, MigPlan or MigMigration", kind)
		}
	}
	if plan, migration := seen["MigPlan"], seen["MigMigration"]; plan.JSON != nil && migration.JSON != nil {
		have, want := plan.Field("metadata.name"), migration.Field("spec.migPlanRef.name")
		if string(want.JSON) != "null" && string(have.JSON) != string(want.JSON) {
			return nil, want.Errorf("the MigMigration is for the plan %s, but the MigPlan given is %s", want.JSON, have.JSON)
		}
	}
	return m, nil
}

// decodeSpec fills spec, and lists the fields that it has no place for.
func (m *Migration) decodeSpec(d manifest.Document, spec any) error {
	unknown, err := d.Field("spec").DecodeLenient(spec)
	for _, field := range unknown {
		line := fmt.Sprintf("%s: spec.%s", field.Position, field.Path)
		if field.Likely != "" {
			line += fmt.Sprintf(" (did you mean %q?)", field.Likely)
		}
		m.Unused = append(m.Unused, line)
	}
	return err
}

// unused lists a field, with what davit does instead.
func (m *Migration) unused(when bool, d manifest.Document, path, instead string) {
	if when {
		m.Unused = append(m.Unused, fmt.Sprintf("%s: %s (%s)", d.Field(path).Position, path, instead))
	}
}

type reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type migrationSpec struct {
	MigPlanRef   reference `json:"migPlanRef"`
	Stage        bool      `json:"stage"`
	MigrateState bool      `json:"migrateState"`
	Rollback     bool      `json:"rollback"`
	Canceled     bool      `json:"canceled"`
	QuiescePods  *bool     `json:"quiescePods"`
	Verify       *bool     `json:"verify"`
	RunAsRoot    *bool     `json:"runAsRoot"`
	RunAsUser    *int64    `json:"runAsUser"`
	RunAsGroup   *int64    `json:"runAsGroup"`
}

func (m *Migration) readMigration(d manifest.Document) error {
	var spec migrationSpec
	if err := m.decodeSpec(d, &spec); err != nil {
		return err
	}
	switch {
	case spec.Canceled || spec.Rollback:
		m.Action = Rollback
	case spec.Stage || spec.MigrateState:
		m.Action = Stage
	default:
		m.Action = Cutover
	}
	m.unused(spec.QuiescePods != nil && m.Action != Rollback && *spec.QuiescePods != (m.Action == Cutover),
		d, "spec.quiescePods", "a cutover always stops the app, and a stage never does")
	m.unused(spec.Verify != nil && !*spec.Verify, d, "spec.verify", "a cutover always waits for readiness")

	settings := map[string]string{}
	if spec.RunAsRoot != nil {
		settings["run-as-root"] = strconv.FormatBool(*spec.RunAsRoot)
	}
	if spec.RunAsUser != nil {
		settings["run-as-user"] = strconv.FormatInt(*spec.RunAsUser, 10)
	}
	if spec.RunAsGroup != nil {
		settings["run-as-group"] = strconv.FormatInt(*spec.RunAsGroup, 10)
	}
	m.Settings[1] = settings
	return nil
}

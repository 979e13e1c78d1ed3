package settings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/compat/mtc"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// sharedConfigMap stands in for a MigrationController.
const sharedConfigMap = "migration"

// Shared are a cluster's settings for all the migrations that go to it.
type Shared struct {
	// origin says where they were read.
	origin string
	texts  map[string]string
}

// ReadShared reads a cluster's MigrationController, or else its ConfigMap.
func ReadShared(ctx context.Context, destination *side.Cluster) (Shared, report.Findings, error) {
	var findings report.Findings
	fields, origin, err := readFields(ctx, destination)
	if apierrors.IsForbidden(err) {
		findings = append(findings, report.BeyondRights.Newf("settings in %s do not apply, since you may not read it", origin))
	} else if err != nil && !apierrors.IsNotFound(err) {
		return Shared{}, nil, fmt.Errorf("read the settings in %s: %w", origin, err)
	}
	texts, unused := mtc.Settings(fields)
	if len(unused) > 0 {
		findings = append(findings,
			report.SettingIgnored.Newf("davit does not act on these fields of %s: %s", origin, strings.Join(unused, ", ")))
	}
	return Shared{origin, texts}, findings, nil
}

// Under lays a migration's own choices over the shared ones. A shared one that they replace need not be valid.
func (s Shared) Under(own v1alpha1.Transfer) (v1alpha1.Transfer, Config, error) {
	if _, err := Resolve(own); err != nil {
		return own, Config{}, err
	}
	texts := maps.Clone(s.texts)
	for name := range Text(own) {
		delete(texts, name)
	}
	shared, parseErr := Parse(texts)
	merged := Merge(shared, own)
	config, err := Resolve(merged)
	if err := cmp.Or(parseErr, err); err != nil {
		return own, config, fmt.Errorf("%s: %w", s.origin, err)
	}
	return merged, config, nil
}

func readFields(ctx context.Context, c *side.Cluster) (fields map[string]string, origin string, err error) {
	if r, served := c.Catalog.Lookup(mtc.Controllers.GroupKind()); served {
		controllers, err := c.ListAll(ctx, r, cluster.ListOptions{Namespace: mtc.ControllerNamespace})
		if err == nil && len(controllers) == 0 {
			controllers, _ = c.ListAll(ctx, r, cluster.ListOptions{}) // Not every user may look everywhere.
		}
		if err != nil {
			return nil, "the MigrationController of " + c.Name(), err
		}
		if len(controllers) > 0 {
			return mtc.Fields(controllers[0].Raw), controllers[0].Key.Short() + " in " + c.Name(), nil
		}
	}
	configMap, err := cluster.ConfigMaps.Get(ctx, c.Client, object.SystemNamespace, sharedConfigMap)
	origin = fmt.Sprintf("ConfigMap %s/%s in %s", object.SystemNamespace, sharedConfigMap, c.Name())
	return cmp.Or(configMap, new(corev1.ConfigMap)).Data, origin, err
}

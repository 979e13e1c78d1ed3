// Package velero reads Velero's files.
package velero

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// VersionFile holds the format version of a backup's tarball.
const VersionFile = "metadata/version"

// CheckVersion refuses a VersionFile of a format that may be laid out differently.
func CheckVersion(content []byte) error {
	version := strings.TrimSpace(string(content))
	if major, _, _ := strings.Cut(version, "."); major != "1" {
		return fmt.Errorf("it has Velero's format %.20q, and this davit reads format 1; upgrade davit", version)
	}
	return nil
}

// ObjectFile reads a path of a backup's tarball:
//
//	resources/<plural>[.<group>]/[<version>/]{cluster,namespaces/<namespace>}/<name>.json
//
// An object is there once without a version and once for each version that was
// saved; preferred is false for the versions that the cluster did not prefer.
func ObjectFile(path string) (resource schema.GroupResource, namespace string, preferred, ok bool) {
	elements := strings.Split(path, "/")
	if len(elements) < 4 || elements[0] != "resources" || !strings.HasSuffix(path, ".json") {
		return resource, "", false, false
	}
	resource, preferred = schema.ParseGroupResource(elements[1]), true
	scope := elements[2 : len(elements)-1]
	if scope[0] != "cluster" && scope[0] != "namespaces" {
		preferred, scope = strings.HasSuffix(scope[0], "-preferredversion"), scope[1:]
	}
	if len(scope) == 2 && scope[0] == "namespaces" {
		return resource, scope[1], preferred, true
	}
	return resource, "", preferred, len(scope) == 1 && scope[0] == "cluster"
}

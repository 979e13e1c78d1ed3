package e2e

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/test/lab/labtest"
)

// document returns one object. Its metadata may go on after the name, as in "a, labels: {}".
func document(apiVersion, kind, metadata, body string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", apiVersion, kind, metadata, body)
}

func configMap(metadata, data string) string {
	return document("v1", "ConfigMap", metadata, "data: {"+data+"}")
}

func claimOfClass(name, class, more string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {accessModes: [ReadWriteOnce], storageClassName: %q, resources: {requests: {storage: 1Gi}}, %s}}`, name, class, more)
}

func clientOf(t *testing.T, c *labtest.Cluster) *cluster.Client {
	t.Helper()
	api, err := cluster.New(c.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return api
}

// giveToPod has the garbage collector delete an object after a pod.
func giveToPod(t *testing.T, c *labtest.Cluster, namespace, pod, object string) {
	t.Helper()
	uid := c.Kubectl(t, "get", "-n", namespace, "pod", pod, "-o", "jsonpath={.metadata.uid}")
	c.Kubectl(t, "patch", "-n", namespace, object, "-p",
		`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"`+pod+`","uid":"`+uid+`"}]}}`)
}

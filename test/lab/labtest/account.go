package labtest

import (
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"davit.dev/davit/test/lab/programs"
)

// As returns the cluster as a service account sees it, under a new context whose
// namespace is the account's. The account is made if need be, and has only the
// roles that the test binds to it.
func (c *Cluster) As(t testing.TB, namespace, account string) *Cluster {
	t.Helper()
	c.Apply(t, namespace, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+account+"}}")
	token := strings.TrimSpace(c.Kubectl(t, "create", "token", account, "--namespace="+namespace))
	name := account + "." + namespace + "." + c.Context
	config := c.config.DeepCopy()
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: config.Contexts[c.Context].Cluster, AuthInfo: name, Namespace: namespace}
	restricted, err := handOut(config, name)
	if err != nil {
		t.Fatal(err)
	}
	return restricted
}

// hasControllers is false where the control plane came from setup-envtest.
func hasControllers() bool {
	_, err := programs.Find("kube-controller-manager")
	return err == nil
}

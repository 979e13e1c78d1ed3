package labtest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"davit.dev/davit/test/lab/need"
)

func TestMain(m *testing.M) { Main(m) }

func claim(name, spec string) string {
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}, %s}}`, name, spec)
}

// pod mounts each claim at /NAME, and serves /tmp over HTTP.
func pod(name, spec, container string, claims ...string) string {
	var mounts, volumes string
	for _, c := range claims {
		volumes += fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}},", c)
		if !strings.Contains(container, "name: "+c) {
			mounts += fmt.Sprintf("{name: %s, mountPath: /%[1]s},", c)
		}
	}
	return fmt.Sprintf(`
---
{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: {terminationGracePeriodSeconds: 0, volumes: [%s],
 containers: [{name: main, image: %q, command: [httpd, -f, -p, "8080", -h, /tmp], volumeMounts: [%s], %s}], %s}}`,
		name, volumes, Busybox, mounts, container, spec)
}

func wantOutput(t *testing.T, got, want string) {
	t.Helper()
	if got = strings.TrimSpace(got); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachClassBehavesLikeTheStorageItStandsFor(t *testing.T) {
	t.Parallel()
	c, _ := Clusters(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, claim("plain", "")+claim("raw", "volumeMode: Block")+
		claim("early", "storageClassName: "+c.Class(t, ImmediateClass))+
		claim("nfs", "storageClassName: "+SharedClass)+claim("small", "storageClassName: "+SizedClass)+
		claim("disk", "volumeMode: Block, storageClassName: "+SizedClass)+
		pod("app", "securityContext: {runAsUser: 5, fsGroup: 7}",
			"volumeDevices: [{name: raw, devicePath: /dev/raw}, {name: disk, devicePath: /dev/disk}]", "plain", "early", "nfs", "small", "raw", "disk"))
	c.WaitReady(t, ns, "pod/app")

	wantOutput(t, c.Exec(t, ns, "app", "stat -c %g /plain /early /nfs /small/lost+found | xargs"), "7 7 0 7")
	wantOutput(t, c.Exec(t, ns, "app", "dd if=/dev/zero of=/small/f bs=1M count=20 2>&1 | grep -c 'No space left'"), "1")
	for _, device := range []string{"/dev/raw", "/dev/disk"} {
		wantOutput(t, c.Exec(t, ns, "app", "d="+device+"; echo sector >$d; head -n 1 $d; blockdev --getsize64 $d"), "sector\n16777216")
	}

	folders := []string{c.VolumeFolder(t, ns, "plain"), c.VolumeFolder(t, ns, "small")}
	c.Kubectl(t, "delete", "-n", ns, "pod/app", "pvc/plain", "pvc/small")
	for _, folder := range folders {
		Eventually(t, func() error {
			if _, err := os.Stat(folder); err == nil {
				return fmt.Errorf("%s outlives its claim", folder)
			}
			return nil
		})
	}
}

func TestPodsReachTheOtherClusterAndTheTest(t *testing.T) {
	t.Parallel()
	c1, c2 := Clusters(t)
	if given != nil {
		t.Skip("only the lab routes between clusters")
	}
	ns1, ns2 := c1.Namespace(t), c2.Namespace(t)
	c1.Apply(t, ns1, pod("server", "nodeName: c1-b", "")+`
---
{apiVersion: v1, kind: Service, metadata: {name: server}, spec: {type: LoadBalancer, selector: {app: server}, ports: [{port: 8080}]}}`)
	c2.Apply(t, ns2, pod("client", "", ""))
	c1.WaitReady(t, ns1, "pod/server")
	c2.WaitReady(t, ns2, "pod/client")
	c1.Exec(t, ns1, "server", "echo hello >/tmp/index.html")

	listener, err := net.Listen("tcp", HostAddress(t)+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	}()

	node := c1.Kubectl(t, "get", "node/c1-a", "-o", "jsonpath={.status.addresses[0].address}")
	addresses := c1.Kubectl(t, "get", "-n", ns1, "service/server", "-o",
		"jsonpath={.spec.clusterIP}:8080 {.status.loadBalancer.ingress[0].ip}:8080 "+node+":{.spec.ports[0].nodePort}")
	for _, address := range append(strings.Fields(addresses), listener.Addr().String()) {
		Eventually(t, func() error {
			_, err := c2.TryKubectl(t, "exec", "-n", ns2, "client", "--", "sh", "-c", "timeout 5 wget -qO- "+address+" | grep hello")
			return err
		})
	}
}

func TestPodsFindServicesByName(t *testing.T) {
	t.Parallel()
	c, _ := Clusters(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, pod("app", "hostname: first, subdomain: peers", "")+`
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: app}, ports: [{port: 8080}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None, selector: {app: app}}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: web.`+ns+`.svc.cluster.local}}`)
	c.WaitReady(t, ns, "pod/app")
	Eventually(t, func() error {
		_, err := c.TryKubectl(t, "exec", "-n", ns, "app", "--", "sh", "-ec", `echo hello >/tmp/index.html
			for name in web web.`+ns+`.svc peers first.peers alias; do timeout 5 wget -qO- $name:8080 | grep hello; done`)
		return err
	})
}

func TestPostgresServesQueries(t *testing.T) {
	need.Slow(t, "runs PostgreSQL in a pod")
	t.Parallel()
	_, c := Clusters(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, claim("data", "")+`
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
  - name: db
    image: `+PostgresImage(t)+`
    volumeMounts: [{name: data, mountPath: /data}]
    readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}`)
	c.WaitReady(t, ns, "pod/db")
	Eventually(t, func() error {
		_, err := c.TryKubectl(t, "exec", "-n", ns, "db", "--", "psql", "-c", "create table t as select 1")
		return err
	})
}

func TestServiceAccountHasOnlyItsRoles(t *testing.T) {
	t.Parallel()
	admin := APIServer(t)
	ns := admin.Namespace(t)
	admin.Kubectl(t, "create", "rolebinding", "view", "-n", ns, "--clusterrole=view", "--serviceaccount="+ns+":reader")
	reader := admin.As(t, ns, "reader")
	Eventually(t, func() error {
		_, err := reader.TryKubectl(t, "get", "configmaps")
		return err
	})
	if _, err := reader.TryKubectl(t, "get", "secrets"); err == nil || !strings.Contains(err.Error(), "Forbidden") {
		t.Errorf("listing secrets: got %v, want Forbidden", err)
	}
}

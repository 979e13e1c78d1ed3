package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/workflow/migrate"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// abruptTill has no grace period, and closes its books a moment after it is told to stop.
const abruptTill = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: CLASS, ` + smallClaim + `}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till}
spec:
  replicas: 1
  selector: {matchLabels: {app: till}}
  template:
    metadata: {labels: {app: till}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {` + asUser + `}
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
      - name: app
        image: ` + labtest.Busybox + `
        volumeMounts: [{name: data, mountPath: /data}]
        command: [sh, -c, 'trap "sleep 1; echo closed >>/data/books; exit" TERM; echo open >>/data/books; sleep 9999 & wait']
        readinessProbe: {exec: {command: [test, -s, /data/books]}, periodSeconds: 1, timeoutSeconds: 10}
`

var manualBlock = regexp.MustCompile("(?s)```\n(davit migrate .*?)\n```")

// Each block of commands in the manual moves a synced app.
func TestMigrateAsTheManualSays(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	t.Parallel()
	from, to := labtest.Clusters(t)
	manual, err := os.ReadFile(filepath.Join(need.Checkout(t), "docs", "migrate.md"))
	blocks := manualBlock.FindAllStringSubmatch(string(manual), -1)
	if len(blocks) < 4 {
		t.Fatalf("the manual has %d blocks of commands (%v)", len(blocks), err)
	}
	for _, block := range blocks {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			t.Log(block[1])
			source, renamed := from.Namespace(t), labtest.Name(t)
			from.DeleteLater(t, "namespace/"+renamed)
			to.DeleteLater(t, "namespace/"+source)
			class, otherClass := from.Class(t, labtest.ImmediateClass), from.Class(t, labtest.SizedClass)
			d := newDavit(t).withMovers().withFile("till.yaml", strings.Replace(abruptTill, "CLASS", class, 1))
			sync := func(c *labtest.Cluster, namespace string, more ...string) *result {
				return d.run(slices.Concat([]string{"sync", "till.yaml", "--name=till", "-o=json", "--context", c.Context, "-n", namespace, "--inventory-namespace", namespace}, more)...)
			}
			sync(from, source, "--wait").wantCode(0)

			names := strings.NewReplacer("\\\n", "", "shop-new", renamed, "shop", source, "context old", "context "+from.Context,
				"context new", "context "+to.Context, "standard:ssd", class+":"+otherClass)
			for line := range strings.Lines(names.Replace(block[1])) {
				args := append(strings.Fields(line)[1:], "--record-namespace", source)
				if slices.Contains(args, "-n") {
					args = append(args, smallMovers()...)
				}
				d.ok(args...)
			}

			target, namespace := from, source
			if strings.Contains(block[1], "context new") {
				target = to
			} else if strings.Contains(block[1], "shop-new") {
				namespace = renamed
			}
			if books := strings.Fields(target.Exec(t, namespace, "deploy/till", "cat /data/books")); !slices.Equal(books[:2], []string{"open", "closed"}) {
				t.Errorf("the books at the destination say %q", books)
			}
			if strings.Contains(block[1], "standard:ssd") {
				d = d.withFile("till.yaml", strings.Replace(abruptTill, "CLASS", otherClass, 1))
			}
			sync(target, namespace).wantCode(0) // It would fail for a claim of another class, or an object that the app does not own.
			var listing migrate.Listing
			d.ok("migrate", "list", "--from-context", from.Context, "--record-namespace", source, "-o", "json").decode(&listing)
			if len(listing.Migrations) != 1 || listing.Migrations[0].Phase != record.Completed {
				t.Errorf("the list has %+v", listing.Migrations)
			}
		})
	}
}

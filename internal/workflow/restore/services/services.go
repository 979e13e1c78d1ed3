// Package services finds the node ports and cluster IPs that users chose and the target cannot give.
package services

import (
	"context"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/restore/draft"
)

// Addresses are what the target has to say about those that a draft asks for.
type Addresses struct {
	// Taken has the Service that holds each node port and each cluster IP.
	Taken map[string]object.Key
	// OutOfRange are cluster IPs.
	OutOfRange map[string]bool
}

// Read makes no request unless some Service has a chosen address.
func Read(ctx context.Context, client *cluster.Client, d *draft.Draft) Addresses {
	chosen := withAddresses(d)
	if len(chosen) == 0 {
		return Addresses{}
	}
	a := Addresses{Taken: readTaken(ctx, client, d), OutOfRange: map[string]bool{}}
	for _, it := range chosen {
		for _, ip := range clusterIPs(it.Object) {
			_, held := a.Taken[ip]
			a.OutOfRange[ip] = !held && outOfRange(ctx, client, it.Key.Namespace, ip)
		}
	}
	return a
}

// Yield lets the server choose in place of each address that a Service cannot have.
func Yield(d *draft.Draft, a Addresses) (findings report.Findings, _ error) {
	for _, it := range withAddresses(d) {
		lost, err := yieldAddresses(d, it, a)
		if err != nil {
			return nil, err
		}
		findings = append(findings, lost...)
	}
	return findings, nil
}

func withAddresses(d *draft.Draft) []*draft.Item {
	return slices.DeleteFunc(d.Restored(object.Service), func(it *draft.Item) bool { return len(addressesOf(it.Object)) == 0 })
}

func texts(list gjson.Result) (found []string) {
	for _, value := range list.Array() {
		if text := value.String(); text != "" && text != corev1.ClusterIPNone && !slices.Contains(found, text) {
			found = append(found, text)
		}
	}
	return found
}

func clusterIPs(service *object.Object) []string {
	return texts(service.Get("[spec.clusterIP,spec.clusterIPs]|@flatten"))
}

func addressesOf(service *object.Object) []string {
	return append(clusterIPs(service), texts(service.Get("[spec.ports.#.nodePort,spec.healthCheckNodePort]|@flatten"))...)
}

// readTaken falls back on the restore's own namespaces, old and new. The server then reports any other clash.
func readTaken(ctx context.Context, client *cluster.Client, d *draft.Draft) map[string]object.Key {
	taken := map[string]object.Key{}
	list := func(namespace string) error {
		return client.List(ctx, cluster.Services.Resource, cluster.ListOptions{Namespace: namespace}, func(service *object.Object) error {
			for _, address := range addressesOf(service) {
				taken[address] = service.Key
			}
			return nil
		})
	}
	if list("") != nil {
		for _, it := range d.Items {
			if it.Key.Is(object.Namespace) {
				_, _ = list(it.Source.Key.Name), list(it.Key.Name)
			}
		}
	}
	return taken
}

func yieldAddresses(d *draft.Draft, it *draft.Item, a Addresses) (findings report.Findings, err error) {
	yield := func(code report.Code, what, address, why string) {
		it.Note = what + " " + address + " " + why + ", so it gets another"
		f := code.On(it.Key, "%s: %s", it.Key.Short(), it.Note).
			Remedyf("free it or choose another with --patch, and point its clients there")
		if besideOriginal := a.Taken[address] == it.Source.Key && !d.Move; besideOriginal || d.PlatformOwns(it.Source) {
			f = f.Remedyf("").AsNote()
		}
		findings = append(findings, f)
	}
	clashes := func(code report.Code, what, address string) bool {
		holder, held := a.Taken[address]
		if held && holder != it.Key {
			yield(code, what, address, "clashes with "+holder.Short())
		}
		return held && holder != it.Key
	}
	ipLost := slices.ContainsFunc(clusterIPs(it.Object), func(ip string) bool {
		if a.OutOfRange[ip] {
			yield(report.ClusterIPLost, "cluster IP", ip, "is outside the target's range")
			return true
		}
		return clashes(report.ClusterIPLost, "cluster IP", ip)
	})
	err = it.Edit(func(u *unstructured.Unstructured) {
		spec := object.Map(u.Object, "spec")
		if ipLost {
			delete(spec, "clusterIP")
			delete(spec, "clusterIPs")
		}
		yieldPort := func(fields map[string]any, name string) {
			if port, set := fields[name].(int64); set && clashes(report.NodePortTaken, "node port", strconv.FormatInt(port, 10)) {
				delete(fields, name)
			}
		}
		yieldPort(spec, "healthCheckNodePort")
		for _, port := range object.Maps(spec, "ports") {
			yieldPort(port, "nodePort")
		}
	})
	return findings, err
}

// outOfRange asks the server, in a dry run, since few users may read its ranges.
func outOfRange(ctx context.Context, client *cluster.Client, namespace, ip string) bool {
	probe := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "davit-"},
		Spec:       corev1.ServiceSpec{ClusterIP: ip, Ports: []corev1.ServicePort{{Port: 1}}},
	}
	_, err := cluster.Services.Create(ctx, client, namespace, probe, cluster.WriteOptions{DryRun: true})
	if apierrors.IsNotFound(err) {
		_, err = cluster.Services.Create(ctx, client, metav1.NamespaceDefault, probe, cluster.WriteOptions{DryRun: true})
	}
	return cluster.IsInvalidField(err, "spec.clusterIP", "spec.ipFamilies")
}

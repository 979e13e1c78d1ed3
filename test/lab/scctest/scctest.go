// Package scctest imitates OpenShift's admission of pods by security context constraints, in the
// namespaces that a test asks for. It follows openshift/apiserver-library-go, for users, fsGroups,
// SELinux levels, capabilities and seccomp profiles. It has four of the standard constraints.
package scctest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/test/lab/labtest"
)

const rangeSize = 10000

// A Project is what OpenShift assigns to a namespace.
type Project struct {
	// First is the first of its users, and of its groups.
	First int64
	Level string
}

// Nth returns the project that is made nth, from 1.
func Nth(n int) Project {
	return Project{First: 1_000_000_000 + int64(n)*rangeSize, Level: fmt.Sprintf("s0:c%d,c0", n)}
}

// Confine makes a namespace that project until the test ends. Pods that it has are not looked at.
func Confine(t testing.TB, c *labtest.Cluster, namespace string, p Project) {
	t.Helper()
	block := strconv.FormatInt(p.First, 10) + "/" + strconv.Itoa(rangeSize)
	c.Kubectl(t, "annotate", "namespace", namespace, "openshift.io/sa.scc.uid-range="+block,
		"openshift.io/sa.scc.supplemental-groups="+block, "openshift.io/sa.scc.mcs="+p.Level)
	hook := labtest.Webhook{Resource: "pods", Namespaces: map[string]string{corev1.LabelMetadataName: namespace}}
	labtest.Admit(t, c, hook, func(request *admissionv1.AdmissionRequest, pod *corev1.Pod) error {
		// The lab's controllers may have an admin's rights, which OpenShift's do not.
		return p.Admit(pod, slices.Contains(request.UserInfo.Groups, "system:masters") && metav1.GetControllerOf(pod) == nil)
	})
}

// A constraint fills in a pod, and says what it does not allow.
type constraint struct {
	name       string
	forAll     bool
	inRange    bool // the user and the fsGroup are the project's
	nonRoot    bool
	noSeccomp  bool
	privileged bool
}

// constraints are in the order of trial: by priority, and then the strictest first.
var constraints = []constraint{
	{name: "anyuid", noSeccomp: true},
	{name: "restricted-v2", forAll: true, inRange: true, nonRoot: true},
	{name: "nonroot-v2", nonRoot: true},
	{name: "privileged", privileged: true},
}

// Admit gives a pod what the first constraint that allows it assigns. Only a cluster's admin may use any but restricted-v2.
func (p Project) Admit(pod *corev1.Pod, byAdmin bool) error {
	var refusals []error
	for _, c := range constraints {
		if !c.forAll && !byAdmin {
			continue
		}
		tried := pod.DeepCopy()
		if err := c.assign(&tried.Spec, p); err != nil {
			refusals = append(refusals, fmt.Errorf("provider %s: %w", c.name, err))
			continue
		}
		metav1.SetMetaDataAnnotation(&tried.ObjectMeta, "openshift.io/scc", c.name)
		*pod = *tried
		return nil
	}
	return fmt.Errorf("unable to validate against any security context constraint: %v", refusals)
}

func (c constraint) assign(spec *corev1.PodSpec, p Project) error {
	if c.privileged {
		return nil
	}
	pod := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	spec.SecurityContext, pod.SELinuxOptions = pod, cmp.Or(pod.SELinuxOptions, &corev1.SELinuxOptions{Level: p.Level})
	if c.inRange {
		if pod.FSGroup = cmp.Or(pod.FSGroup, &p.First); *pod.FSGroup != p.First {
			return fmt.Errorf("fsGroup: %d is not an allowed group", *pod.FSGroup)
		}
	}
	if !c.noSeccomp {
		pod.SeccompProfile = cmp.Or(pod.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].SecurityContext = cmp.Or(containers[i].SecurityContext, &corev1.SecurityContext{})
			if err := c.assignContainer(containers[i].SecurityContext, pod, p); err != nil {
				return fmt.Errorf("container %s: %w", containers[i].Name, err)
			}
		}
	}
	return nil
}

func (c constraint) assignContainer(own *corev1.SecurityContext, pod *corev1.PodSecurityContext, p Project) error {
	if c.inRange && pod.RunAsUser == nil {
		own.RunAsUser = cmp.Or(own.RunAsUser, &p.First)
	}
	switch user := cmp.Or(own.RunAsUser, pod.RunAsUser); {
	case c.inRange && (*user < p.First || *user >= p.First+rangeSize):
		return fmt.Errorf("runAsUser: %d must be in the ranges: [%d, %d]", *user, p.First, p.First+rangeSize-1)
	case c.nonRoot && user != nil && *user == 0:
		return errors.New("runAsUser: running with the root UID is forbidden")
	case *cmp.Or(own.SELinuxOptions, pod.SELinuxOptions) != corev1.SELinuxOptions{Level: p.Level}:
		return fmt.Errorf("seLinuxOptions.level: must be %s", p.Level)
	case c.noSeccomp && cmp.Or(own.SeccompProfile, pod.SeccompProfile) != nil:
		return errors.New("seccomp may not be set")
	case own.Capabilities != nil && slices.ContainsFunc(own.Capabilities.Add, func(c corev1.Capability) bool { return c != "NET_BIND_SERVICE" }):
		return errors.New("capabilities.add: capability may not be added")
	}
	if c.nonRoot {
		own.RunAsNonRoot, own.AllowPrivilegeEscalation = new(true), cmp.Or(own.AllowPrivilegeEscalation, new(false))
		own.Capabilities = cmp.Or(own.Capabilities, &corev1.Capabilities{})
		own.Capabilities.Drop = []corev1.Capability{"ALL"}
	}
	return nil
}

package dispatch

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/usage"
)

func TestOnlyAReadersFileSystemsAreReadOnlySources(t *testing.T) {
	t.Parallel()
	s := siteWith(t, "baseline", Settings{}, podWith("", "securityContext: {seLinuxChangePolicy: Recursive}"))
	id, _, _ := s.ChooseIdentity(NonRoot, "data")
	pod := s.Pod(PodRequest{Identity: id, Mounts: []pods.Mount{
		{Claim: "a", Path: "/a", ReadOnly: true}, {Claim: "b", Path: "/dev/b", ReadOnly: true, Block: true}, {Claim: "c", Path: "/c"},
	}})
	sources := func(pod *corev1.Pod) (readOnly []bool) {
		for _, v := range pod.Spec.Volumes {
			readOnly = append(readOnly, v.PersistentVolumeClaim.ReadOnly)
		}
		return readOnly
	}
	writable, security := withWritableSources(pod), pod.Spec.SecurityContext
	got := fmt.Sprintln(sources(pod), sources(writable), pods.ReadFolders(writable), *security.FSGroupChangePolicy, *security.SELinuxChangePolicy)
	if got != "[true false false] [false false false] [/a] OnRootMismatch Recursive\n" {
		t.Errorf("got %s", got)
	}
}

func TestAReaderTakesTheLevelOfItsVolumes(t *testing.T) {
	t.Parallel()
	const own, file = "system_u:system_r:container_t:s0:c1,c2", "system_u:object_r:container_file_t:s0"
	denied := func(context string) mover.FolderLabel { return mover.FolderLabel{Context: context, Denied: true} }
	type folders = []mover.FolderLabel
	for name, test := range map[string]struct {
		own        string
		folders    folders
		level      string
		unlabelled bool
	}{
		"the app's random level":      {own: own, folders: folders{denied(file + ":c7,c9")}, level: "s0:c7,c9"},
		"the volumes of two pods":     {own: own, folders: folders{{Context: file + ":c1,c2"}, denied(file + ":c2,c9")}, level: "s0:c1,c2,c9"},
		"a permissive node":           {own: own, folders: folders{{Context: file + ":c7,c9"}}},
		"denied by its mode":          {own: own, folders: folders{denied(file + ":c1,c2"), denied("system_u:object_r:nfs_t:s0")}},
		"a label from another node":   {folders: folders{denied(file + ":c7,c9"), denied("")}},
		"never mounted for writing":   {own: own, folders: folders{denied("system_u:object_r:unlabeled_t:s0")}, unlabelled: true},
		"a label that it may not see": {own: own, folders: folders{denied("")}, unlabelled: true},
	} {
		labels := mover.Labels{Own: test.own, Folders: test.folders}
		if level, unlabelled := levelToRead(labels), isUnlabelled(labels); level != test.level || unlabelled != test.unlabelled {
			t.Errorf("%s: got %q, %t", name, level, unlabelled)
		}
	}
}

func TestAWritableSourceIsRefusedWhereItWouldChangeTheVolume(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		asked, admitted string
		selinux, harms  bool
	}{
		"a plain node":            {"{}", "{}", false, false},
		"an injected group":       {"{}", "{fsGroup: 5}", false, true},
		"the app's own group":     {"{supplementalGroups: [5]}", "{fsGroup: 5, fsGroupChangePolicy: OnRootMismatch}", false, false},
		"an overridden policy":    {"{supplementalGroups: [5]}", "{fsGroup: 5, fsGroupChangePolicy: Always}", false, true},
		"a random level":          {"{}", "{}", true, true},
		"a level the app lacks":   {"{}", "{seLinuxOptions: {level: 's0:c1,c2'}}", true, true},
		"the level that it names": {"{seLinuxOptions: {level: 's0:c1,c2'}}", "{}", true, false},
	} {
		harm := harmOfWritableSources(parse[corev1.PodSecurityContext](t, test.asked), parse[corev1.PodSecurityContext](t, test.admitted), test.selinux)
		if (harm != "") != test.harms {
			t.Errorf("%s: got %q", name, harm)
		}
	}
}

func TestAnInjectedGroupNeedsATopFolderThatHasIt(t *testing.T) {
	t.Parallel()
	for stat, safe := range map[string]bool{"5 2775\n": true, "5 2770\n": true, "5 775\n": false, "5 2700\n": false, "0 2777\n": false, "": false, "usage": false} {
		if err := judgeTopFolder("data", stat, 5); (err == nil) != safe {
			t.Errorf("%q: got %v", stat, err)
		}
	}
	app := parse[corev1.Pod](t, `{spec: {containers: [
		{name: part, volumeMounts: [{name: v, mountPath: /a, subPath: a}, {name: other, mountPath: /b}]},
		{name: whole, volumeMounts: [{name: v, mountPath: /data}]}]}}`)
	got := statCommands(usage.Mount{Consumer: usage.OfPod(app), Volume: "v"})
	if len(got) != 1 || got[0].Container != "whole" || got[0].Args[len(got[0].Args)-1] != "/data" {
		t.Errorf("got %+v", got)
	}
}

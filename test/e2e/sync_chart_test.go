package e2e

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestAnAdoptedChartIsAnUpgradeAndKeepsItsPasswordAndNamespaces(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t)).asChart()
	elsewhere := a.cluster.Namespace(t)
	a.kubectl("create", "secret", "generic", "login", "--from-literal=password=correct-horse")
	const auth = "dTpjb3JyZWN0LWhvcnNl"
	const found = `(lookup "v1" "Secret" .Release.Namespace "login").data.password`
	a.write("templates/app.yaml",
		document("v1", "Secret", "login", "data:\n  password: {{ if .Values.rotate }}{{ randAlphaNum 9 | b64enc }}{{ else }}{{ "+found+" }}{{ end }}"),
		configMap("settings", `upgrade: "{{ .Release.IsUpgrade }}", url: "db://{{ `+found+` | b64dec }}", auth: "{{ `+found+` | b64dec | printf "u:%s" | b64enc }}"`),
		configMap("shared, namespace: "+elsewhere, `seen: "{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}{{ lookup "no/v1" "Such" "" "kind" | len }}"`),
		configMap("installed, annotations: {helm.sh/hook: pre-install}", ""), configMap("upgraded, annotations: {helm.sh/hook: pre-upgrade}", ""),
		"{{ if .Values.fail }}{{ fail ("+found+" | b64dec) }}{{ end }}")
	for _, r := range []*result{a.diff().wantCode(4).wantText("db://***", `upgrade: "true"`), a.sync("--set", "fail=true").wantCode(2).wantText("***")} {
		if strings.Contains(r.Stdout+r.Stderr, "horse") || strings.Contains(r.Stdout, auth) {
			t.Errorf("the password shows in %v", r)
		}
	}
	password := a.field("secret/login", ".data.password")
	a.sync("--adopt").wantQuiet()
	a.wantLive("configmaps", "settings", "upgraded")
	a.wantField("configmap/settings", ".data", `{"auth":"`+auth+`","upgrade":"true","url":"db://correct-horse"}`)
	if seen := a.cluster.Kubectl(t, "get", "configmap/shared", "-n", elsewhere, "-o", "jsonpath={.data.seen}"); seen != "10" {
		t.Errorf("the chart saw %q", seen)
	}
	a.sync().wantQuiet().wantStep("Secret login", report.Unchanged, "")

	rotated := a.sync("--set", "rotate=true").wantQuiet().wantStep("Secret login", report.Update, "")
	a.ok("restore", "create", "--from-backup", rotated.Report.UndoBackup, "--existing-resource-policy", "update", "--context", a.cluster.Context)
	a.wantField("secret/login", ".data.password", password)
}

func TestAChangedHookRunsAndAPasswordThatChangesMeanwhileStays(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t)).asChart()
	a.write("templates/app.yaml",
		document("v1", "Secret", "login", `data: {password: {{ dig "data" "password" (b64enc "first") (lookup "v1" "Secret" .Release.Namespace "login") }} }`),
		document("v1", "Secret", `token, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}`, "stringData: {v: {{ .Values.token }} }"),
		configMap(`random, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}`, "v: x{{ randAlphaNum 9 }}"),
		hookJob("name: rotate", "helm.sh/hook: pre-upgrade"))
	a.sync("--set", "token=one").wantQuiet()
	a.sync("--set", "token=one").wantQuiet().wantStep("ConfigMap random", report.Skip, "not due")

	a.diff("--set", "token=two").wantCode(4).wantText("update Secret " + a.namespace + "/token")
	p := a.start(a.command("sync", "--set", "token=two")...)
	end := a.awaitHook(p, "rotate")
	a.kubectl("patch", "secret/login", "-p", `{"data":{"password":"bmV3ZXI="}}`)
	end("Succeeded")
	p.wait().wantQuiet()
	a.wantField("secret/token", ".data.v", "dHdv")
	a.wantField("secret/login", ".data.password", "bmV3ZXI=")

	a.diff("--set", "token=two").wantCode(0)
	a.kubectl("delete", "secret/token")
	a.diff("--set", "token=two").wantCode(4)
}

func TestWhatAChartMakesOfASecretIsShownInNoEncoding(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t)).asChart()
	a.kubectl("create", "secret", "generic", "login", "--from-literal=password=kestrel")
	const found = `(lookup "v1" "Secret" .Release.Namespace "login").data.password | b64dec`
	discreet := func(r *result) {
		t.Helper()
		if said := r.Stdout + r.Stderr; strings.Contains(said, "KESTREL") || strings.Contains(said, "6b65737472656c") {
			t.Errorf("the password shows in %v", r)
		}
	}
	chart := func(documents ...string) *syncedApp {
		return a.write("templates/app.yaml", append(documents, configMap("stays", ""))...)
	}
	discreet(chart(`{{ fail (` + found + ` | printf "%x") }}`).sync().wantCode(2))
	discreet(chart(configMap(`bad, labels: {a: "{{ `+found+` | upper }}!"}`, "")).sync().wantCode(3))
	chart(configMap("settings", `a: b, pin: "{{ `+found+` | upper }}"`), configMap("old", `pin: "{{ `+found+` | printf "%x" }}"`)).sync().wantCode(0)
	discreet(chart(configMap("settings", "a: b")).diff().wantCode(4).wantText("-  pin: "))
}

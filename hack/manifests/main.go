// Command manifests finishes the CRDs that controller-gen wrote, and writes
// deploy/ from the chart that davit embeds. 'make generate' runs it from the top
// of the checkout.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"

	"davit.dev/davit/internal/workflow/install"
)

const notice = "# Made by 'make generate' from internal/workflow/install/chart. Do not edit.\n"

const kustomizationHead = notice + "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n"

func main() {
	if err := generate("internal/workflow/install/chart", "deploy"); err != nil {
		log.Fatal(err)
	}
}

func generate(source, target string) error {
	if err := freezeSpecs(filepath.Join(source, "crds")); err != nil {
		return err
	}
	chart := filepath.Join(target, "chart")
	if err := os.RemoveAll(chart); err != nil {
		return err
	}
	if err := os.CopyFS(chart, os.DirFS(source)); err != nil {
		return err
	}
	manifests, err := install.Render(context.Background(), install.Settings{Namespace: install.DefaultNamespace, Claims: new(true)})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(target, "operator.yaml"), append([]byte(notice), manifests.Operator...), 0o644); err != nil {
		return err
	}
	if err := writeClaims(filepath.Join(target, "claims"), manifests.Claims); err != nil {
		return err
	}
	definitions, err := os.ReadDir(filepath.Join(chart, "crds"))
	if err != nil {
		return err
	}
	kustomization := kustomizationHead
	for _, definition := range definitions {
		kustomization += "  - chart/crds/" + definition.Name() + "\n"
	}
	return os.WriteFile(filepath.Join(target, "kustomization.yaml"), []byte(kustomization+"  - operator.yaml\n"), 0o644)
}

// writeClaims makes the rights that claims need a kustomization of their own.
func writeClaims(folder string, access []byte) error {
	return errors.Join(
		os.MkdirAll(folder, 0o755),
		os.WriteFile(filepath.Join(folder, "access.yaml"), append([]byte(notice), access...), 0o644),
		os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte(kustomizationHead+"  - access.yaml\n"), 0o644),
	)
}

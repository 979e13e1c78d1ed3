# CONTRIBUTING.md describes these targets.
export CGO_ENABLED := 0

LAB := go run ./hack/lab
CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
# make lint runs go vet.
TEST_FLAGS ?= -vet=off -count=1 -parallel=6 -timeout=30m

.PHONY: build generate test test-packages test-short soak demo bench image dist lint clean

build:
	go build -o bin/davit ./cmd/davit

generate:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=internal/workflow/install/chart/crds
	go run ./hack/manifests
	go test ./internal/cli -run 'TestContractOnlyGrows|TestCommandReferenceIsCurrent|TestCodeReferenceIsCurrent' -update

test:
	$(LAB) with $(MAKE) --no-print-directory test-packages

# The product is all under internal/. The other tests drive its binary, where the race detector does not reach.
test-packages:
	go test $(TEST_FLAGS) $$(go list ./... | grep -v /internal/); plain=$$?; \
	CGO_ENABLED=1 go test -race $(TEST_FLAGS) ./internal/... && exit $$plain

test-short:
	go test -short ./...

soak:
	go test ./test/soak -count=1 -v -parallel=6 -timeout=0 \
		-seed=$(or $(SEED),$$(date +%s)) -ops=$(or $(OPS),500) -world=$(or $(WORLD),0) -only=$(ONLY)

demo: build
	go run ./hack/demo bin/davit

bench: build
	go run ./hack/bench $(BENCH_FLAGS)

image:
	mkdir -p dist
	go build -ldflags='-s -w' -o dist/davit ./cmd/davit
	$(LAB) image dist/davit dist/davit-image.tar
	rm dist/davit

dist:
	go run ./hack/dist -trimpath $(if $(VERSION),-version $(VERSION)) $(PLATFORMS)

# golangci-lint caches findings by content but with absolute paths, so a cache
# shared between checkouts reports the files of another one.
lint: export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/davit-lint$(CURDIR)
lint:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "run gofmt -w on: $$files"; exit 1; }
	go vet ./...
	linter=$$($(LAB) find golangci-lint) && "$$linter" run

clean:
	rm -rf bin dist

# docs/development.md describes these targets.

PLATFORMS := linux/amd64 linux/arm64 darwin/arm64 windows/amd64

.PHONY: test tools race plain mpi interop stress mutants lint tidy-check cross binding ptx ptx-check spills \
	api api-check install-check bench gpu-bench gpu-bundle dist

test:
	CGO_ENABLED=0 go test ./...

tools:
	CGO_ENABLED=0 go -C tools test ./...

race:
	go test -race -timeout 20m ./...

# The Go that stands in for the vector code on other processors.
plain:
	GODEBUG=cpu.avx2=off CGO_ENABLED=0 go test -count=1 ./solver/internal/csr ./solver/internal/ops/...

mpi:
	go test -tags mpi -run MPI ./comm/... ./solver/... ./cmd/... ./examples/...

interop:
	interop/check test -race

stress:
	WEIR_LONG=1 go test -count=1 -timeout 60m -run Long ./...
	WEIR_LONG=1 $(MAKE) mpi

mutants:
	go -C tools build -o ../build/ ./mutants
	build/mutants $(ARGS)

# Some files build only with the mpi tag, and some only without it. The linter's cache
# holds full paths, so one that another checkout has filled gives false findings.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/build/lint
lint:
	go vet ./...
	go vet -tags mpi ./...
	linter=$$(scripts/tool golangci-lint) && "$$linter" run ./... && "$$linter" run --build-tags mpi ./...
	go -C tools vet ./...
	linter=$$(scripts/tool golangci-lint) && cd tools && "$$linter" run ./...
	interop/check vet
	interop/check lint
	git grep -lz --untracked -E '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.go' | xargs -0 shellcheck

tidy-check:
	go mod tidy -diff
	go -C tools mod tidy -diff
	interop/check tidy

cross:
	@set -e; for platform in $(PLATFORMS); do \
		echo "build for $$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build ./...; \
	done

# Without cgo, purego starts threads by its own means, so both ways are checked.
binding:
	@set -e; WEIR_CUDA=$$(scripts/tool cuda); WEIR_LIBCUDA=$$(scripts/tool libcuda); \
	export WEIR_CUDA WEIR_LIBCUDA; \
	for cgo in 0 1; do CGO_ENABLED=$$cgo go test -count=1 ./internal/cuda; done

ptx:
	scripts/ptx build

ptx-check:
	scripts/ptx check

spills:
	scripts/spills

api:
	scripts/api record

api-check:
	scripts/api check

install-check:
	scripts/install-check

bench:
	go -C tools build -o ../build/ ./bench
	build/bench $(ARGS)

gpu-bench:
	go run ./solver/internal/gpubench $(ARGS)

gpu-bundle:
	scripts/gpu-bundle

dist:
	scripts/dist $(PLATFORMS)

# docs/development.md describes these targets.

PLATFORMS := linux/amd64 linux/arm64 darwin/arm64 windows/amd64

# What .ci/run leaves out: checks that are slow, and that few changes affect.
RELEASE_CHECKS := spills binding pages install-check no-cgo cross nvcc-check gpu-bundle clients mpich race-all

# Where goroutines share state.
CONCURRENT := ./device ./stream ./buffer ./scalar ./ipc ./internal/core/... ./mr/... ./comm/... ./sim ./solver/internal/work ./examples/service

.PHONY: test tools race plain mpi interop stress mutants lint tidy-check ptx ptx-check api api-check \
	release-check $(RELEASE_CHECKS) bench gpu-bench c dist

release-check:
	.ci/run $(RELEASE_CHECKS)

test:
	go test ./...

no-cgo:
	CGO_ENABLED=0 go test ./...

tools:
	go -C tools test $$(go -C tools list ./... | grep -v '/pages$$')

pages:
	go -C tools test -count=1 ./pages

# Under the race detector the contract of every stack takes minutes, so only its check with goroutines runs here.
race:
	go test -race -vet=off -skip 'TestEveryStack' $(CONCURRENT)
	go test -race -vet=off -run 'TestEveryStackKeepsTheContract/./host/goroutines' ./mr/stack

race-all:
	go test -race -timeout 30m ./...
	interop/check test -race

# The Go that stands in for the vector code on other processors.
plain:
	GODEBUG=cpu.avx2=off go test -count=1 ./solver/internal/csr ./solver/internal/ops/...

MPI_TAGS := mpi
mpi:
	go test -vet=off -tags $(MPI_TAGS) -run MPI $$(git grep -l --untracked '^//go:build mpi' -- '*_test.go' | sed 's|[^/]*$$||; s|^|./|' | sort -u)

mpich:
	scripts/with-mpich $(MAKE) mpi clients MPI_TAGS=mpi,mpicc

# libamgxsh uses the MPI of the compiler wrapper in CC, or else pkg-config's. "make c C_TAGS=" leaves MPI out.
C_TAGS = $(shell case '$(CC)' in (*mpicc*) echo mpi,mpicc ;; (*) pkg-config --exists mpi 2>/dev/null && echo mpi ;; esac)
c:
	scripts/c build '$(C_TAGS)'

clients:
	scripts/c build/clients $(MPI_TAGS)
	WEIR_C_PREFIX=$(CURDIR)/build/clients go test -vet=off -count=1 -tags $(MPI_TAGS) ./capi

interop:
	interop/check test -vet=off

stress:
	WEIR_LONG=1 go test -count=1 -timeout 60m -run Long ./...
	WEIR_LONG=1 $(MAKE) mpi

mutants:
	go -C tools build -o ../build/ ./mutants
	build/mutants $(ARGS)

# Only comm/mpi and capi/amgxsh have files that build without the mpi tag alone. The linter's cache
# holds full paths, so one that another checkout has filled gives false findings.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/build/lint
lint:
	go vet -tags mpi ./...
	go vet ./comm/mpi ./capi/amgxsh
	go -C tools vet ./...
	linter=$$(scripts/tool golangci-lint) && "$$linter" run --build-tags mpi ./... && "$$linter" run ./comm/mpi ./capi/amgxsh && cd tools && "$$linter" run ./...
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
	WEIR_NVRTC=$$(scripts/tool nvrtc); WEIR_NVTX=$$(scripts/tool nvtx); \
	export WEIR_CUDA WEIR_LIBCUDA WEIR_NVRTC WEIR_NVTX; \
	for cgo in 0 1; do \
		CGO_ENABLED=$$cgo go test -count=1 ./internal/cuda/...; \
		CGO_ENABLED=$$cgo go test -count=1 -run NVRTC ./device; \
	done

ptx:
	scripts/ptx build

ptx-check:
	scripts/ptx check

nvcc-check:
	old=$$(scripts/tool cuda) && new=$$(scripts/tool cuda13) && WEIR_NVCC=$$old/bin/nvcc:$$new/bin/nvcc go test -count=1 -run NVCC ./sim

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

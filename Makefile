# Everything is built as the user. Only what needs root runs under sudo.

MODULE := github.com/xnic-net/xnic
LINT_VERSION := 2.15.0
LINT := build/golangci-lint-$(LINT_VERSION)/golangci-lint

# Each of these can be set on the command line: make test PACKAGES=./xdp TESTFLAGS=-v
PACKAGES = ./...
RACE_PACKAGES = . ./xnet ./rpc ./metrics ./apitest ./ring ./xdp ./proto/stream ./internal/progress ./internal/shm ./internal/node/... \
	./internal/device/netdev ./internal/device/udpdev ./internal/device/xdpdev ./internal/tool/lab
# What builds on macOS and Windows, with all that it imports.
PORTABLE_PACKAGES = . ./xnet ./rpc ./metrics ./apitest ./examples/...
TESTFLAGS =
BENCHFLAGS =
# A count, since go test can fail when a time limit ends a fuzzing run.
FUZZTIME = 20000x
# The seed of the property tests. Zero picks a new one, which a failure prints.
export RAPID_SEED ?= 1

USER_ID := $(shell id -u)
SYSTEM_PATH := /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# sudo clears the environment, so the project's variables are passed on by name.
KEPT := $(shell echo CI $(filter XNIC_% RAPID_%,$(.VARIABLES)) | tr ' ' ,)
SUDO := $(if $(filter 0,$(USER_ID)),,sudo -H --preserve-env=$(KEPT))

# Some tests build programs. As root they read the user's modules, write only to
# root's own build cache, and leave no files in the checkout.
GO_AS_ROOT = 'PATH=$(shell go env GOROOT)/bin:$(SYSTEM_PATH)' 'GOMODCACHE=$(shell go env GOMODCACHE)' GOPROXY=off
AS_ROOT = $(SUDO) env $(if $(SUDO),$(GO_AS_ROOT)) RAPID_NOFAILFILE=true
# The tests spin, so packages run one at a time.
GO_TEST = go test -p 1 -count 1 -exec "$(AS_ROOT)" $(TESTFLAGS)

.PHONY: build frameworks ofi dpdk dist demo report bench generate clean precompile
.PHONY: test test-portable test-all test-frameworks test-interop test-ofi test-dpdk test-dpdk-newer test-guests test-dist test-arm64 race fuzz lint check-generated
.PHONY: tools test-tools interop-tools ofi-tools dpdk-tools guest-tools qemu-tools fabric-tools bpf-tools dist-tools bench-tools
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -o build/xnic ./cmd/xnic

# The benchmark of gRPC, net/http and raft is a module of its own, so that xnic does not depend on them.
frameworks:
	CGO_ENABLED=0 go -C frameworks build -o ../build/xnic-frameworks .

dpdk: dpdk-tools
	CGO_ENABLED=1 go build -tags dpdk -o build/xnic-dpdk ./cmd/xnic

dpdk-tools:
	@$(call need,gcc,gcc libc6-dev,gcc)
	@$(call need,pkg-config,pkg-config,pkgconf)
	@pkg-config --exists libdpdk || { $(call apt,libdpdk-dev); }

# The libfabric provider: a small C library, and the Go one that it loads when it is chosen.
# Go must send no signals, since it gives up its handlers, and must not shrink the stacks that
# the program's handlers may run on.
OFI_GODEBUG = asyncpreemptoff=1,gcshrinkstackoff=1
OFI_CFLAGS = -std=gnu11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Wno-unused-parameter -fPIC -fvisibility=hidden
OFI_DIR = build
OFI_LIBS = $$(pkg-config --libs libfabric)

ofi: ofi-tools
	CGO_ENABLED=1 go build -tags ofi -buildmode c-shared -ldflags '-X runtime.godebugDefault=$(OFI_GODEBUG)' -o $(OFI_DIR)/libxnic-engine.so ./ofi/engine
	$(CC) $(OFI_CFLAGS) $(CFLAGS) -I$(OFI_DIR) -Iofi/engine -shared -Wl,-z,nodelete,-z,defs -o $(OFI_DIR)/libxnic-fi.so ofi/*.c $$(pkg-config --cflags libfabric) $(OFI_LIBS)

# Archives and Debian packages: see docs/install.md.
HOST_ARCH = $(shell go env GOHOSTARCH)
export DIST = build/dist
export DIST_ARCHES = amd64 arm64
export DIST_PROVIDER_ARCHES = $(DIST_ARCHES)
export DIST_GOFLAGS = -trimpath
CROSS_amd64 = gcc-x86-64-linux-gnu libc6-dev-amd64-cross
CROSS_arm64 = gcc-aarch64-linux-gnu libc6-dev-arm64-cross
CROSS = $(foreach arch,$(filter-out $(HOST_ARCH),$(DIST_PROVIDER_ARCHES)),$(CROSS_$(arch)))

dist: dist-tools
	packaging/dist.sh

dist-tools:
	@$(call need,dpkg-deb,dpkg,dpkg)
	@[ -z '$(strip $(CROSS))' ] || dpkg -s $(CROSS) >/dev/null 2>&1 || { $(call apt,$(CROSS)); }

demo: build
	$(SUDO) build/xnic bench $(BENCHFLAGS)

# Two real machines: make report ADDR=10.0.0.1 PEER=10.0.0.2. The login uses the keys of the user, not root's.
LOGIN = root@$(PEER)
KEEP_AGENT = --preserve-env=SSH_AUTH_SOCK
RSH = $(if $(SUDO),sudo $(KEEP_AGENT) -u $(shell id -un) )ssh -o BatchMode=yes
REPORTFLAGS =

report: build test-tools
	@[ -n '$(ADDR)' ] && [ -n '$(PEER)' ] || { echo "name both hosts: make report ADDR=10.0.0.1 PEER=10.0.0.2" >&2; exit 1; }
	CGO_ENABLED=0 go test -c -o build/hwtest.test ./hwtest
	: >build/report.md
	$(if $(SUDO),$(SUDO) $(KEEP_AGENT)) build/xnic report '$(ADDR)' '$(PEER)' --login '$(LOGIN)' --rsh '$(RSH)' \
		--tests build/hwtest.test --output build/report.md $(REPORTFLAGS)

# Every figure of docs/benchmarks.md. For some: make bench STUDIES='sizes scale' BENCHFLAGS=--rounds=9
STUDIES = sizes protocol features callers frameworks cores sharing scale shm node cap incast loss paths overlap collectives mpi dpdk launch model idle
RESULTS = build/bench
# The UCX that comes with conda-forge's MPICH is newer than Debian's.
BENCH = $(SUDO) env 'PATH=$(if $(filter sizes shm node,$*),$(abspath build/mpich/bin):)$(SYSTEM_PATH)' build/xnic$(if $(filter dpdk,$*),-dpdk) bench

bench: bench-tools $(STUDIES:%=bench-%)
ifneq ($(filter sizes,$(STUDIES)),)
	build/xnic bench draw $(RESULTS)/sizes.json docs >$(RESULTS)/table.md
	@cat $(RESULTS)/table.md
endif
ifneq ($(filter paths,$(STUDIES)),)
	build/xnic bench draw $(RESULTS)/paths.json docs
endif

bench-tools: build test-tools $(if $(filter sizes shm node mpi,$(STUDIES)),build/mpich/lib/libmpi.so) $(if $(filter mpi,$(STUDIES)),ofi) $(filter dpdk,$(STUDIES))
	@$(call need,gcc,gcc libc6-dev,gcc)
	$(if $(filter collectives mpi launch,$(STUDIES)),$(SUDO) interop/install.sh)
	@$(if $(filter mpi,$(STUDIES)),$(call need,lmp,lammps,lammps); $(call need,gmx_mpi,gromacs,gromacs))
	mkdir -p $(RESULTS)

bench-model: bench-tools
	$(SUDO) build/xnic model fit >$(RESULTS)/fit.txt
	@cat $(RESULTS)/fit.txt
	build/xnic model compare --save $(RESULTS)/model.json >$(RESULTS)/model.txt
	@cat $(RESULTS)/model.txt

bench-frameworks: bench-tools frameworks
	$(SUDO) build/xnic-frameworks --save $(RESULTS)/frameworks.json $(BENCHFLAGS) >$(RESULTS)/frameworks.txt
	@cat $(RESULTS)/frameworks.txt

bench-idle: bench-tools
	CGO_ENABLED=0 $(GO_TEST) -v -run 'Idle|Killed' ./hwtest >$(RESULTS)/idle.txt; status=$$?; cat $(RESULTS)/idle.txt; exit $$status

bench-%: bench-tools
	$(BENCH) $* --save $(RESULTS)/$*.json $(BENCHFLAGS) >$(RESULTS)/$*.txt
	@cat $(RESULTS)/$*.txt

test: test-tools
	CGO_ENABLED=0 $(GO_TEST) $(PACKAGES)

# The tag portable gives Linux the build of macOS and Windows, whose only device is UDP on package net.
test-portable: test-tools
	CGO_ENABLED=0 $(GO_TEST) -tags portable . ./apitest ./internal/progress

# What is too heavy to install for make test: gRPC and raft, MPIs, Slurm and OpenSSH, DPDK, QEMU guests, packages and arm64.
test-all: test-frameworks test-interop test-ofi test-dpdk test-dpdk-newer test-guests test-dist test-arm64

test-frameworks: test-tools
	cd frameworks && CGO_ENABLED=0 $(GO_TEST) ./...

# With -trimpath, or the other architecture's provider, everything would be compiled once more.
test-dist: test-tools qemu-tools fabric-tools
	$(MAKE) dist DIST=build/test-dist DIST_PROVIDER_ARCHES=$(HOST_ARCH) DIST_GOFLAGS=
	CGO_ENABLED=0 $(GO_TEST) -tags interop ./packaging

# The exhaustive searches would take minutes under emulation.
SLOW_EMULATED = NoOrderOfEventsDeadlocks|EveryAlgorithmAgainstTheNaiveOne|CombiningWithinHosts|RandomLies

test-arm64: qemu-tools
	CGO_ENABLED=0 GOARCH=arm64 RAPID_CHECKS=10 RAPID_NOFAILFILE=true \
		go test -count 1 -vet off -exec qemu-aarch64 -skip '$(SLOW_EMULATED)' $(TESTFLAGS) ./ring ./proto/...

fabric-tools:
	@$(call need,fi_pingpong,libfabric-bin,libfabric)
	@$(call need,ip,iproute2,iproute)

qemu-tools:
	@$(call need,qemu-aarch64,qemu-user,qemu-user)

test-dpdk: test-tools dpdk-tools
	CGO_ENABLED=1 $(GO_TEST) -tags dpdk ./dpdk ./internal/device/portdev
	CGO_ENABLED=1 $(GO_TEST) -tags dpdk -run '^TestDPDK' ./hwtest ./internal/tool/bench

# Go's cache does not notice what pkg-config says, so -gcflags keeps this build of the package apart.
NEWER_DPDK = $(abspath build/dpdk-newer)
test-dpdk-newer: test-tools dpdk-tools
	dpdk/testdata/fetch-newer.sh $(NEWER_DPDK)
	CGO_ENABLED=1 PKG_CONFIG_PATH=$(NEWER_DPDK)/pkgconfig go test -p 1 -count 1 -vet off $(TESTFLAGS) -tags dpdk \
		-exec "$(AS_ROOT) PKG_CONFIG_PATH=$(NEWER_DPDK)/pkgconfig LIBXDP_OBJECT_PATH=$$(echo $(NEWER_DPDK)/usr/lib/*/bpf)" \
		-gcflags '$(MODULE)/dpdk=-D=$(NEWER_DPDK)' -ldflags "-extldflags $$(cat $(NEWER_DPDK)/ldflags)" ./dpdk ./internal/device/portdev

interop-tools:
	$(SUDO) interop/install.sh

test-interop: test-tools interop-tools
	CGO_ENABLED=0 $(GO_TEST) -tags interop -skip '^TestOFI' ./interop

# Debian's MPICH is built without libfabric, and its Open MPI is version 4.
CONDA_MPIS = build/mpich/lib/libmpi.so build/openmpi/lib/libmpi.so

test-ofi: test-tools interop-tools $(CONDA_MPIS) ofi
	CGO_ENABLED=0 go test -count 1 -exec "$(AS_ROOT)" -tags interop -run '^TestOFI' $(TESTFLAGS) ./interop

$(CONDA_MPIS): build/%/lib/libmpi.so:
	@command -v micromamba >/dev/null || { echo "the provider's tests need micromamba, to install conda-forge's $*: install it, and run make again" >&2; exit 1; }
	rm -rf build/$*
	micromamba create -qy -p '$(abspath build/$*)' --override-channels -c conda-forge '$*=5.*=h*'

guest-tools:
	@$(call need,qemu-system-x86_64,qemu-system-x86,qemu-system-x86)
	@$(call need,modprobe,kmod,kmod)
	@dpkg -s busybox-static debian-archive-keyring >/dev/null 2>&1 || { $(call apt,busybox-static debian-archive-keyring); }
	internal/testing/guest/fetch-kernels.sh build/kernels

test-guests: test-tools dpdk-tools guest-tools
	CGO_ENABLED=0 $(GO_TEST) -tags interop -timeout 30m -run '^TestVirtio|^TestIGB$$|^TestStackedInterfaces' ./hwtest
	CGO_ENABLED=1 $(GO_TEST) -tags interop,dpdk -timeout 30m -run '^TestDPDKOnPCI' ./hwtest

# Under the race detector, apitest itself leaves out the transports that its table marks as slow: the managers and AF_XDP.
race: test-tools
	@$(call need,gcc,gcc libc6-dev,gcc)
	CGO_ENABLED=1 $(GO_TEST) -race $(RACE_PACKAGES)

fuzz:
	@set -e; dirs=$$(go list -f '{{.Dir}}' $(PACKAGES)); for dir in $$dirs; do \
		for target in $$(grep -hos '^func Fuzz[[:alnum:]_]*' $$dir/*_test.go | cut -c6-); do \
			echo "$$target in $$dir"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$dir; \
		done; \
	done

lint: $(LINT) ofi-tools dpdk-tools
	CGO_ENABLED=1 $(LINT) run --allow-parallel-runners --build-tags ofi,dpdk $(PACKAGES)
	CGO_ENABLED=1 go vet -tags interop,ofi,dpdk $(PACKAGES)
	CGO_ENABLED=0 go vet $(PACKAGES)
	CGO_ENABLED=0 GOARCH=arm64 go build $(PACKAGES)
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet $(PORTABLE_PACKAGES)
	CGO_ENABLED=0 GOOS=windows go vet $(PORTABLE_PACKAGES)
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build $(PORTABLE_PACKAGES)
	CGO_ENABLED=0 GOOS=windows go build $(PORTABLE_PACKAGES)
	@if CGO_ENABLED=0 GOARCH=arm64 go build -gcflags=-S ./internal/model 2>&1 | grep -E 'FN?M(ADD|SUB)'; then \
		echo "package model must multiply with times, or ranks on different architectures may pick differently" >&2; exit 1; \
	fi
	CGO_ENABLED=0 go vet -tags purego ./internal/aesgcm ./internal/elementwise
	cd internal/aesgcm/gen && '$(abspath $(LINT))' run --allow-parallel-runners && go mod tidy -diff
	cd internal/elementwise/gen && '$(abspath $(LINT))' run --allow-parallel-runners && go mod tidy -diff
	cd frameworks && CGO_ENABLED=0 '$(abspath $(LINT))' run --allow-parallel-runners && go mod tidy -diff
	go mod tidy -diff
	@deps=$$(go list -deps $(MODULE) $(MODULE)/rpc $(MODULE)/xnet) && \
	if echo "$$deps" | grep -E '^testing$$|spf13/|pgregory\.net/|gopacket/|prometheus/|asavie/|gonum\.org/|/internal/(tool|testing)/'; then \
		echo "packages xnic, rpc and xnet must not link these: they belong to the command or the tests" >&2; exit 1; \
	fi

$(LINT):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

generate: bpf-tools
	go generate ./bpf ./internal/aesgcm ./internal/elementwise

check-generated: generate
	git diff --exit-code -- 'bpf/*_bpfel.*' 'internal/aesgcm/*.s' 'internal/elementwise/kernels_*'

# All that the tests and the checks need.
tools: test-tools interop-tools ofi-tools dpdk-tools guest-tools qemu-tools fabric-tools bpf-tools $(CONDA_MPIS)

# Fills Go's cache for the later targets of .ci/run, in the order in which they need it.
precompile:
	CGO_ENABLED=1 go list -race -test -deps -export $(RACE_PACKAGES) >/dev/null
	CGO_ENABLED=0 go -C frameworks list -test -deps -export ./... >/dev/null
	CGO_ENABLED=1 go list -tags dpdk -test -deps -export ./hwtest ./cmd/xnic >/dev/null
	CGO_ENABLED=0 GOARCH=arm64 go build $(PACKAGES)

test-tools:
	@$(call need,nft,nftables,nftables)
	@$(call need,ping,iputils-ping,iputils)
	@$(call need,taskset,util-linux,util-linux)
	@$(call need,nsenter,util-linux,util-linux)
	@$(call need,ucx_perftest,ucx-utils,ucx)
	go mod download

ofi-tools:
	@$(call need,gcc,gcc libc6-dev,gcc)
	@$(call need,pkg-config,pkg-config,pkgconf)
	@pkg-config --exists libfabric || { $(call apt,libfabric-dev); }

# Another version of clang gives other bytes, so this is for Debian and its kin.
bpf-tools:
	@dpkg -s clang-14 llvm-14 libbpf-dev >/dev/null 2>&1 || { $(call apt,clang-14 llvm-14 libbpf-dev); }

clean:
	rm -rf build

apt = $(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $(1)

# $(call need,COMMAND,its packages for apt,its package elsewhere)
need = has() { PATH="$$PATH:$(SYSTEM_PATH)" command -v $$1 >/dev/null; }; \
	if has $(1); then :; \
	elif has apt-get; then $(call apt,$(2)); \
	elif has dnf; then $(SUDO) dnf install -y $(3); \
	elif has zypper; then $(SUDO) zypper --non-interactive install $(3); \
	elif has pacman; then $(SUDO) pacman -S --noconfirm --needed $(3); \
	elif has apk; then $(SUDO) apk add $(3); \
	else echo "the tests need $(1): install it, and run make again" >&2; exit 1; fi

//go:build interop

package packaging

import (
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/proto/wire"
)

const native = runtime.GOARCH

func version(t *testing.T) string {
	return strings.Split(filepath.Base(built(t, "xnic_*_amd64.deb")), "_")[1]
}

func TestChecksumsCoverEveryFile(t *testing.T) {
	s := newSandbox(t)
	s.sh(`cd "$1"; diff <(sha256sum --check SHA256SUMS | cut -d: -f1 | sort) <(ls | grep -v SHA256SUMS | sort) >&2`, built(t, "."))
}

func TestEachArchitectureIsStaticAndRuns(t *testing.T) {
	for arch, machine := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
		s := newSandbox(t)
		s.sh(`tar -xf "$1" --strip-components=1; dpkg-deb -x "$2" deb; cmp bin/xnic deb/usr/bin/xnic`,
			built(t, "xnic_*_linux_"+arch+".tar.gz"), built(t, "xnic_*_"+arch+".deb"))
		s.expect("qemu-"+machine+" bin/xnic version", "xnic "+version(t)+" ", "linux/"+arch, fmt.Sprint("wire version ", wire.Version))

		program := filepath.Join(s.dir, "bin/xnic")
		file, err := elf.Open(program)
		check(t, err)
		if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("the command for %s needs a dynamic linker", arch)
		}
		check(t, file.Close())
		info, err := buildinfo.ReadFile(program)
		check(t, err)
		if strings.Contains(info.String(), "md2man") {
			t.Errorf("the command for %s links what makes its manual", arch)
		}
	}
}

func TestInstalledCommandMeasures(t *testing.T) {
	s := newSandbox(t)
	s.install(built(t, "xnic_*_"+native+".deb"))
	var report bench.Report
	out := s.sh("/usr/bin/xnic run -n 2 --lab 2 /usr/bin/xnic bench --sizes 8,64K --rounds 1 --duration 20ms --json")
	check(t, json.Unmarshal([]byte(out), &report))
	if len(report.Rows) == 0 || report.Traffic.Client.XDP == 0 || report.Traffic.Server.XDP == 0 {
		t.Errorf("nothing was measured on AF_XDP:\n%s", out)
	}
}

func TestPackageHoldsItsPartsAndLeavesNone(t *testing.T) {
	s := newSandbox(t)
	s.install(built(t, "xnic_*_"+native+".deb"))
	s.sh(`test -z "$(dpkg --verify xnic)"`)
	s.expect("zcat /usr/share/man/man1/xnic-run.1.gz", "Run starts copies of a program", "--hostfile", "n[01-16]:8")
	s.sh(`for command in $(xnic __complete '' | grep -v '^:\|^help' | cut -f1); do test -s /usr/share/man/man1/xnic-$command.1.gz; done`)
	s.expect("source /usr/share/bash-completion/completions/xnic; complete -p xnic", "__start_xnic")
	s.expect("cat /usr/share/zsh/vendor-completions/_xnic /usr/share/fish/vendor_completions.d/xnic.fish", "#compdef xnic",
		"complete -c xnic")
	s.expect("cat /usr/lib/systemd/system/xnic-keep@.service", "ExecStart=/usr/bin/xnic keep")
	s.expect("cat /usr/lib/systemd/system/xnic-node.{service,socket}", "ExecStart=/usr/bin/xnic node", "ListenSequentialPacket=")
	s.expect("cat /usr/lib/*-linux-gnu/wireshark/plugins/xnic.lua /usr/share/doc/xnic/copyright", `Proto("xnic"`, "Apache License")
	s.sh(`files=$(dpkg -L xnic | grep xnic); dpkg --log=/dev/null --no-triggers --purge xnic
		for file in $files; do test ! -e $file; done`)
}

func TestManualComesWithWholeExamplesAndTheLicence(t *testing.T) {
	s := newSandbox(t)
	s.sh(`dpkg-deb -x "$1" .`, built(t, "xnic_*_"+native+".deb"))
	s.expect("cat usr/share/doc/xnic/LICENSE", "Apache License")
	sources, err := filepath.Glob("../examples/*/*.go")
	check(t, err)
	for _, source := range sources {
		if !strings.HasSuffix(source, "_test.go") {
			s.expect(`cat usr/share/doc/xnic/`+strings.TrimPrefix(source, "../"), "package main")
		}
	}
}

// Both ends run on the loopback of a network namespace of their own.
const pingpong = `export XNIC_KEY_FILE=$PWD/key FI_XNIC_REPORT=1 XNIC_IFACE=127.0.0.0/8 IPATH_NO_BACKTRACE=1
xnic keygen -o key
exec unshare --net bash -ec '
	ip link set lo up
	fi_pingpong -p xnic -e rdm -c -S 64 -I 100 &
	until grep -q "00000000:0000 0A" /proc/net/tcp; do kill -0 $!; sleep 0.02; done
	fi_pingpong -p xnic -e rdm -c -S 64 -I 100 127.0.0.1
	wait $!' 2>&1`

func TestInstalledProviderIsFound(t *testing.T) {
	s := newSandbox(t)
	s.install(built(t, "xnic_*_"+native+".deb"), built(t, "libfabric-xnic_*_"+native+".deb"))
	s.expect(pingpong, "=100", `{"xnic":`)
	s.expect("/usr/bin/xnic run --mpi -n 1 printenv FI_PROVIDER_PATH", "-linux-gnu/libfabric")
}

func TestArchivesFindEachOther(t *testing.T) {
	s := newSandbox(t)
	s.sh(`for archive; do tar -xf "$archive" --strip-components=1; done`,
		built(t, "xnic_*_linux_"+native+".tar.gz"), built(t, "libfabric-xnic_*_linux_"+native+".tar.gz"))
	s.expect("bin/xnic run --mpi -n 1 fi_info -p xnic", "provider: xnic")
}

package launch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// provide puts a file with the provider's name in a folder.
func provide(t *testing.T, dir string) string {
	check(t, os.MkdirAll(dir, 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "libxnic-fi.so"), nil, 0o644))
	return dir
}

func TestMPISettings(t *testing.T) {
	const show = `echo $FI_PROVIDER $MPIR_CVAR_CH4_NETMOD $IPATH_NO_BACKTRACE iface=$XNIC_IFACE toward=$FI_XNIC_TOWARD`
	for flags, want := range map[string]string{
		"":                                   "xnic ofi 1 iface=lo toward=",
		"--hosts a:2,b":                      "xnic ofi 1 iface=lo toward=",
		"--hosts a,b":                        "xnic ofi 1 iface= toward=a,b",
		"--hosts a,127.0.0.1":                "xnic ofi 1 iface= toward=a",
		"--hosts ::1,127.0.0.1":              "xnic ofi 1 iface=lo toward=",
		"--env XNIC_IFACE=eth7":              "xnic ofi 1 iface=eth7 toward=",
		"--hosts a,b --env FI_XNIC_TOWARD=c": "xnic ofi 1 iface= toward=c",
		"--env FI_PROVIDER=tcp":              "tcp ofi 1 iface=lo toward=",
	} {
		r := prepare(t, append(strings.Fields(flags), "--mpi", "-n", "2", "sh", "-c", show)...)
		r.Env = append(r.Env, "FI_PROVIDER_PATH="+provide(t, t.TempDir()))
		r.expect(0).expectLines(want, want)
		if warned := strings.Contains(r.stderr.String(), "never joined"); warned != strings.HasPrefix(want, "xnic") {
			t.Errorf("with %q the errors are %q", flags, &r.stderr)
		}
	}
}

func TestAnotherProviderIsNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"FI_PROVIDER=tcp":          " sends the job over another provider",
		"FI_PROVIDER=^udp":         " can send the job over another provider",
		"MPIR_CVAR_CH4_NETMOD=ucx": " sends",
	} {
		r := prepare(t, "--mpi", "true", ":", "true")
		r.Env = append(r.Env, "FI_PROVIDER_PATH="+provide(t, t.TempDir()), setting)
		if r.expect(0, setting+want); strings.Count(r.stderr.String(), "\n") != 1 {
			t.Errorf("want one warning, got %q", &r.stderr)
		}
	}
	r := prepare(t, "--mpi", "true", ":", "-env", "FI_PROVIDER", "verbs", "true")
	r.Env = append(r.Env, "FI_PROVIDER_PATH="+provide(t, t.TempDir()))
	r.expect(0, "FI_PROVIDER=verbs sends")
}

func TestUnsupportedRequestsAreNamed(t *testing.T) {
	r := prepare(t, "--hosts=a,b:2", self, "rank", "finalize", ":", "-n", "1", self, "rank", "spawn", "spawn", "lookup_name", "finalize")
	r.expect(0, "rank 3 on host a sent the PMI request spawn (MPI_Comm_spawn)", "lookup_name (MPI_Lookup_name)")
	if strings.Count(r.stderr.String(), "\n") != 2 {
		t.Errorf("want each named once, got %q", &r.stderr)
	}
}

func TestEachMPIJobHasAKeyOfItsOwn(t *testing.T) {
	key := "that of an outer job"
	for range 2 {
		r := prepare(t, "--mpi", "--hosts", "a,b", "sh", "-c", `echo $XNIC_JOB_KEY; ! cat /proc/[0-9]*/cmdline 2>&- | grep -aqFf /dev/fd/5 5<<E
$XNIC_JOB_KEY
E`)
		r.Env = append(r.Env, "FI_PROVIDER_PATH="+provide(t, t.TempDir()), "XNIC_JOB_KEY="+key)
		keys := strings.Fields(r.expect(0).stdout.String())
		if len(keys) != 2 || keys[0] != keys[1] || len(keys[0]) != 64 || keys[0] == key {
			t.Fatalf("after %q the ranks have the keys %q", key, keys)
		}
		key = keys[0]
	}
}

func TestTheProviderIsFoundWhereItIsInstalled(t *testing.T) {
	prepare(t, "--mpi", "true").expect(1, "libxnic-fi.so", "make ofi")
	program, err := os.ReadFile(xnic)
	check(t, err)
	for _, place := range []string{"bin", "lib/libfabric", "lib64/libfabric", "lib/x86_64-linux-gnu/libfabric"} {
		prefix := t.TempDir()
		r := prepare(t, "--mpi", "--env", "FI_PROVIDER_PATH=/others", "printenv", "FI_PROVIDER_PATH")
		r.Path = filepath.Join(prefix, "bin/xnic")
		dir := provide(t, filepath.Join(prefix, place))
		check(t, os.MkdirAll(filepath.Dir(r.Path), 0o755))
		check(t, os.WriteFile(r.Path, program, 0o755))
		r.expect(0).expectLines("/others:" + dir)
	}
}

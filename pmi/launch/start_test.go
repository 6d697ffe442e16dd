package launch_test

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/pmi/launch"
)

func (r *run) report() (report launch.Report) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.stdout.String()), &report))
	return report
}

func TestHostsDouble(t *testing.T) {
	for _, remote := range []int{1, 6, 31} {
		r := prepare(t, fmt.Sprintf("--hosts=localhost,h[1-%d]", remote), "--json", self, "rank", "1", "finalize")
		report := r.login(`echo "$1 ${HOME#/home/}" >>../logins`).expect(0).report()
		want := bits.Len(uint(remote)) // ⌈log2⌉ of all the hosts
		if len(report.Hosts) != remote+1 || report.Rounds != want || report.Depth > want || report.MaxConnections != want+1 {
			t.Errorf("want %d rounds, got %+v", want, report)
		}
		logins := strings.Split(r.awaitFile("../logins"), "\n")
		for _, host := range report.Hosts[1:] {
			if !slices.Contains(logins, host.Name+" "+host.Parent) || len(logins) != remote+1 {
				t.Errorf("the report has %+v, but the logins were %q", host, logins)
			}
		}
	}
}

func TestLaunchDoesNotWaitForARound(t *testing.T) {
	// h5 belongs to the second round, and h3 to the third.
	prepare(t, sevenHosts, "true").login(`case $1 in h3) touch go;; h5) ` + awaitGo + `;; esac`).expect(0)
}

func TestFlatLoginsOverlap(t *testing.T) {
	r := prepare(t, sevenHosts, "--flat", "--json", self, "rank", "1", "finalize")
	report := r.login(`[ $1 != h7 ] || touch go; ` + awaitGo).expect(0).report()
	if report.Depth != 1 || report.MaxConnections != 7 {
		t.Errorf("got %+v", report)
	}
}

func TestValuesSpanFrames(t *testing.T) {
	prepare(t, "--hosts=a,b,c", "-n", "5", self, "rank", "400", "finalize").expect(0)
}

func TestPlacement(t *testing.T) {
	show := `echo $PMI_RANK/$PMI_SIZE $XNIC_HOST $PMI_HOSTNAME $MPI_LOCALRANKID/$MPI_LOCALNRANKS`
	prepare(t, "--hosts=a:2,b:2,unused", "-n", "3", "sh", "-c", show).login(`[ $1 != unused ]`).
		expect(0).expectLines("0/3 a a 0/2", "1/3 a a 1/2", "2/3 b b 0/1")
	prepare(t, "--hosts=a,localhost", "-n", "3", "--placement=cyclic", "sh", "-c", show).
		expect(0).expectLines("0/3 a a 0/2", "1/3 localhost localhost 0/1", "2/3 a a 1/2")
	prepare(t, "--hosts=a,b", self, "rank", "mapping", "finalize").
		expect(0).expectLines("(vector,(0,2,1))", "(vector,(0,2,1))")
}

func TestThisHostNeedsNoLogin(t *testing.T) {
	name, err := os.Hostname()
	check(t, err)
	prepare(t, "-n", "2", "hostname").login("false").expect(0).expectLines(name, name)
	prepare(t, "--hosts", name+",localhost", "hostname").login("false").expect(0).expectLines(name, name)
}

func TestHostNamesStayWhole(t *testing.T) {
	r := prepare(t, "--hostfile=hosts", "printenv", "XNIC_HOST")
	check(t, os.WriteFile(filepath.Join(r.Dir, "hosts"), []byte("n.east\r\n[fd00::1]:1\r\nn.west"), 0o644))
	r.expect(0).expectLines("fd00::1", "n.east", "n.west")

	r = prepare(t, "--hostfile=hosts", "true")
	check(t, os.WriteFile(filepath.Join(r.Dir, "hosts"), []byte("a\nb slots=x\n"), 0o644))
	r.expect(1, "hosts:2")

	r = prepare(t, "printenv", "XNIC_HOST")
	r.Env = append(r.Env, "SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=n[09-10]", "SLURM_TASKS_PER_NODE=2,1")
	r.expect(0).expectLines("n09", "n09", "n10")
}

func TestDefaultShellIsSSH(t *testing.T) {
	r := prepareBare(t, "--hostfile=hosts", "--agent=/opt/x y", "true")
	check(t, os.WriteFile(filepath.Join(r.Dir, "hosts"), []byte("ann@far port=2200\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(r.Dir, "ssh"), []byte("#!/bin/sh\nprintf '<%s>' \"$@\" >&2\n"), 0o755))
	r.Env = []string{"PATH=" + r.Dir}
	r.expect(255, "<-T><-o><BatchMode=yes><-l><ann><-p><2200><far><'/opt/x y' run-agent>")
}

func TestAnyBytesReachTheRanks(t *testing.T) {
	const odd = "a b'\"$HOME`x`\\;*\xff\xfe\t"
	r := prepare(t, "--hosts=a,b,c", "--env", "GIVEN="+odd, "--dir", odd, "./"+odd, odd, "", "-n")
	r.Env = append(r.Env, "INHERITED="+odd)
	dir := filepath.Join(r.Dir, odd)
	check(t, os.Mkdir(dir, 0o755))
	script := "#!/bin/sh\n" + `printf '<%s>' "$@" "$GIVEN" "$INHERITED" "$(pwd -P)"; echo`
	check(t, os.WriteFile(filepath.Join(dir, odd), []byte(script), 0o755))
	want := fmt.Sprintf("<%s><><-n><%[1]s><%[1]s><%s>", odd, dir)
	r.expect(0).expectLines(want, want, want)
}

func TestOneEnvironmentRule(t *testing.T) {
	r := prepare(t, "--hosts=localhost,far", "--env=PMI_DEBUG=1", "--env=B=given", "sh", "-c",
		`echo $PMI_RANK $PMI_FD $HOME $A $B $PMI_DEBUG ${PMI_PORT-none} ${FROM_LOGIN-none} ${SSH_TTY-none}`)
	r.Env = append(r.Env, "HOME=/here", "A=a", "B=b", "PMI_PORT=x:1", "PMI_RANK=9", "PMI_FD=9", "SSH_TTY=tty")
	r.expect(0).expectLines("0 3 /here a given 1 none none tty", "1 3 /home/far a given 1 none none none")
}

func TestProgramIsFoundInTheJobsPath(t *testing.T) {
	r := prepare(t, "--hosts=far", "--env=PATH=.", "mine")
	check(t, os.WriteFile(filepath.Join(r.Dir, "mine"), []byte("#!/bin/sh\necho found"), 0o755))
	r.expect(0).expectLines("found")
}

func TestBindingStaysWithinTheAffinity(t *testing.T) {
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []string
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, fmt.Sprint(cpu))
		}
	}
	show := []string{"awk", "/^Cpus_allowed_list/ { print $2 }", "/proc/self/status"}
	r := prepare(t, append([]string{"--bind=core", "-n", fmt.Sprint(2 * len(cpus))}, show...)...)
	r.expect(0).expectLines(slices.Sorted(slices.Values(slices.Repeat(cpus, 2)))...)

	last := cpus[len(cpus)-1]
	r = prepare(t, append([]string{"--bind=core", "--hosts=far"}, show...)...)
	r.login("taskset -pc " + last + " $$").expect(0).expectLines(last)
}

func TestUnreachableHostIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		login string
		want  []string
	}{
		"unknown":     {"echo Could not resolve hostname >&2; exit 255", []string{"status 255", "stderr: Could not resolve", "--flat"}},
		"refusing":    {"echo Permission denied >&2; exit 255", []string{"stderr: Permission denied"}},
		"banner":      {`printf 'Closed \033[2Jtoday\n'; exit 0`, []string{"stdout: Closed ?[2Jtoday"}},
		"hanging":     {"echo Welcome; echo Password: >&2; sleep 100", []string{"no answer within 3s", "stdout: Welcome", "stderr: Password:"}},
		"babbling":    {"yes", []string{"without end"}},
		"no xnic":     {"exec sh -c /no/xnic", []string{"not found", "--agent"}},
		"another one": {`printf '\0xnic agent\0\77'; sleep 100`, []string{"version 63"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, sevenHosts, "--launch-timeout=3s", "sh", "-c", enrol+"wait")
			r.login("if [ $1 = h3 ]; then " + awaitGo + c.login + "; fi").start()
			families := r.families(2)
			r.proceed()
			r.expect(255, append(c.want, "cannot start host h3 from h2")...)
			expectDead(t, families...)
		})
	}
}

func TestHarmlessBannerIsSkipped(t *testing.T) {
	r := prepare(t, "--hosts=a,b", "echo", "hello").login(`printf 'Welcome\n\0xnic'; echo warning >&2`)
	r.expect(0).expectLines("hello", "hello")
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	prepare(t, "--hosts=far", "no-such-program").expect(127, `"no-such-program" on host far`)
	prepare(t, "--hosts=far", "./absent").expect(127, `"./absent" on host far`)
	prepare(t, "--hosts=far", "/dev/null").expect(126, "on host far", "permission denied")
	prepare(t, "--hosts=far", "--dir=/no/such", "true").expect(1, `"/no/such" on host far`)
	prepareBare(t, "--hosts=far", "--rsh=no-such-shell", "true").expect(255, "host far from the launcher", "no-such-shell")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flag, want := range map[string]string{
		"-n0": "above zero", "--bind=socket": "core or none", "--placement=x": "block or cyclic",
		"--stdin=1": "0 or none", "--env=A": "NAME=VALUE", "--rsh=ssh 'x": "quotes", "--rsh=a | b": "plain command",
		"--timeout=-1s": "negative", "--lab=0": "above zero", "--lab-queues=2": "needs --lab",
		"--hosts=": "host", "--hostfile=absent": "absent", "-np": "xnic run [-n N]",
		"--host-timeout=0": "above zero", "--launch-timeout=0": "above zero",
	} {
		prepareBare(t, flag, "true").expect(1, want)
	}
	prepareBare(t).expect(1, "no program to run")
}

func TestLab(t *testing.T) {
	labtest.NeedRoot(t)
	prepareBare(t, "--lab=3", "--lab-queues=2", "-n", "4", "sh", "-c",
		`echo $(hostname -I | cut -d' ' -f1) $(ls -d /sys/class/net/e*/queues/rx-* | wc -l); exec "$0" rank 1 finalize`, self).
		expect(0).expectLines("10.77.0.1 2", "10.77.0.1 2", "10.77.0.2 2", "10.77.0.3 2")
	prepareBare(t, "--lab=1", "printenv", "XNIC_HOST").expect(0).expectLines("10.77.0.1")

	nobody := exec.Command(xnic, "run", "--lab=2", "true")
	nobody.Dir, nobody.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := nobody.CombinedOutput(); err == nil || !strings.Contains(string(out), "sudo") {
		t.Errorf("without root: %v, %s", err, out)
	}
}

package launch_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestFailingRankEndsTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		act    string
		status int
		want   string
	}{
		"exit":         {"exit 3", 3, "exited with status 3"},
		"signal":       {"kill -SEGV $$", 139, "was killed by signal 11 (SIGSEGV)"},
		"abort":        {`"$0" rank "abort exitcode=7"`, 7, "aborted the job with code 7"},
		"abort 256":    {`"$0" rank "abort exitcode=256"`, 1, "aborted the job with code 256"},
		"abort -1":     {`"$0" rank "abort exitcode=-1"`, 255, "aborted the job with code -1"},
		"abort 0":      {`"$0" rank "abort exitcode=0"`, 0, "aborted the job with code 0"},
		"no finalize":  {`"$0" rank get_maxes; exit 0`, 1, "exited without finalizing"},
		"never spoke":  {"exit 0", 1, "exited while other ranks wait for it in a barrier"},
		"finalized":    {`"$0" rank finalize; exit 0`, 1, "exited while other ranks wait"},
		"closed early": {"exec 3>&-; sleep 100", 1, "left PMI while other ranks wait"},
		"gibberish":    {"echo gibberish >&3; sleep 100", 1, "broke the PMI protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, sevenHosts, "sh", "-c", "ulimit -c 0; "+enrol+`[ $PMI_RANK = 2 ] || exec "$0" rank barrier_in; `+
				awaitGo+"printf 'last words'; "+c.act, self).start()
			families := r.families(7)
			r.proceed()
			r.expect(c.status, "rank 2 on host h3 "+c.want)
			if r.stdout.String() != "last words" {
				t.Errorf("printed %q", &r.stdout)
			}
			expectDead(t, families...)
		})
	}
}

func TestBarrierAfterARankHasLeft(t *testing.T) {
	r := prepare(t, "--hosts=a,b", "sh", "-c", enrol+`[ $PMI_RANK = 1 ] && exit; `+awaitGo+`exec "$0" rank barrier_in`, self).start()
	expectDead(t, r.families(2)[1])
	r.proceed()
	r.expect(1, "rank 1 on host b exited while")
}

func TestFailureAfterFinalizeCounts(t *testing.T) {
	t.Parallel()
	for _, delay := range []string{"0", "1.2"} {
		prepare(t, "sh", "-c", `"$0" rank finalize; sleep $1; exit 3`, self, delay).expect(3, "status 3")
	}
}

func TestSecondProgramOfARankIsRefused(t *testing.T) {
	prepare(t, "--hosts=far", "sh", "-c", `"$0" rank finalize; "$0" rank finalize`, self).
		expect(1, "rank 0 on host far used PMI after finalizing")
}

func TestWrappedProgramGetsTheGrace(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--hosts=far", "--grace=1h", "sh", "-c",
		`sh -c 'trap "sleep 1.5; echo saved; exit" TERM; echo >ready; while :; do sleep 0.05; done'; true`).start()
	r.awaitFile("ready")
	r.signal(syscall.SIGTERM)
	r.expect(143).expectLines("saved")
}

func TestZeroGraceIsNotTheDefault(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--grace=0", "sh", "-c", `trap "sleep 2.5; echo spared; exit" TERM; echo >ready; while :; do sleep 0.05; done`).start()
	r.awaitFile("ready")
	r.signal(syscall.SIGTERM)
	if r.expect(143); r.stdout.String() != "" {
		t.Errorf("printed %q", &r.stdout)
	}
}

func TestLauncherStartsItsOwnLines(t *testing.T) {
	r := prepare(t, "--json", "sh", "-c", "printf out; printf err >&2; exit 3").expect(3, "err\nxnic: rank 0")
	if !strings.HasPrefix(r.stdout.String(), "out\n{") {
		t.Errorf("printed %q", &r.stdout)
	}
}

func TestKilledRankIsBlamedAndNotItsVictims(t *testing.T) {
	// The victims read from the deepest rank, and fail as soon as it is gone.
	r := prepare(t, sevenHosts, "sh", "-c", `if [ $PMI_RANK = 2 ]; then echo $$ 0 0 >pids.2; exec sleep 100 4>fifo; fi
		exec <fifo; `+enrol+`read x; exit 1`)
	check(t, syscall.Mkfifo(r.Dir+"/fifo", 0o600))
	check(t, syscall.Kill(r.start().families(7)[2].rank, syscall.SIGKILL))
	r.expect(137, "rank 2 on host h3 was killed by signal 9")
}

func TestSignalsReachEveryRank(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP} {
		r := prepare(t, sevenHosts, "sh", "-c", `trap "" USR1 USR2; sleep 100 & trap "echo USR1" USR1; trap "echo USR2" USR2
			trap "echo `+name+`; kill -9 $!; exit 0" `+name+`; echo $$ $! $PPID >pids.$PMI_RANK; while :; do wait; done`).start()
		families := r.families(7)
		for i, user := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2} {
			r.signal(user)
			eventually(t, "the ranks have the signal", func() bool { return strings.Count(r.stdout.String(), "USR") == 7*(i+1) })
		}
		r.signal(sig)
		r.expect(128+int(sig), "SIG"+name)
		if r.killedBy() != sig {
			t.Errorf("after %s the launcher ended with %v, and a script would go on", name, r.ProcessState)
		}
		for _, got := range []string{"USR1", "USR2", name} {
			if strings.Count(r.stdout.String(), got) != 7 {
				t.Errorf("not every rank got %s: %q", got, &r.stdout)
			}
		}
		expectDead(t, families...)
	}
}

func TestNoRankSurvives(t *testing.T) {
	const stubborn = `trap "" TERM HUP; trap "echo told" INT; ` + enrol + `while :; do wait; done`
	for name, c := range map[string]struct {
		flag string
		end  func(r *run, middle family)
	}{
		"Ctrl-C": {"--grace=100ms", func(r *run, _ family) {
			r.signal(syscall.SIGINT)
			r.expect(130)
		}},
		"double Ctrl-C": {"--grace=1h", func(r *run, _ family) {
			r.signal(syscall.SIGINT)
			eventually(r.t, "the first has arrived", func() bool { return r.stdout.String() != "" })
			eventually(r.t, "a later one has ended the job", func() bool {
				r.signal(syscall.SIGINT)
				return state(r.Process.Pid) == 'Z'
			})
			r.expect(130)
		}},
		"killed launcher": {"--grace=1h", func(r *run, _ family) {
			r.signal(syscall.SIGKILL)
			r.expect(137)
		}},
		"killed agent": {"--grace=100ms", func(r *run, middle family) {
			check(r.t, syscall.Kill(middle.agent, syscall.SIGKILL))
			r.expect(255, "lost host h2, which h1 had started")
		}},
		"terminated agent": {"--grace=100ms", func(r *run, middle family) {
			check(r.t, syscall.Kill(middle.agent, syscall.SIGTERM))
			r.expect(255, "lost host h2")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, "--hosts=h[1-7],localhost", c.flag, "sh", "-c", stubborn).start()
			families := r.families(8)
			c.end(r, families[1])
			expectDead(t, families...)
		})
	}
}

func TestSilentHostIsNoticedOnBothSides(t *testing.T) {
	t.Parallel()
	r := prepare(t, sevenHosts, "--host-timeout=2s", "sh", "-c", enrol+"wait").start()
	families := r.families(7)
	check(t, syscall.Kill(families[1].agent, syscall.SIGSTOP))
	r.expect(255, "lost host h2", "silent for 2s")
	expectDead(t, append(families[2:], families[0])...) // h3 had no EOF, only the silence.
	check(t, syscall.Kill(families[1].agent, syscall.SIGCONT))
	expectDead(t, families[1])
}

func TestInterruptDuringALogin(t *testing.T) {
	r := prepare(t, "--hosts=far", "--launch-timeout=1h", "true").login("sleep 100 & echo $$ $! $$ >pids.0; wait").start()
	families := r.families(1)
	r.signal(syscall.SIGINT)
	r.expect(130)
	expectDead(t, families...)
}

func TestJobOutlivesCtrlZ(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--hosts=a,b,c", "--host-timeout=2s", "sh", "-c", enrol+awaitGo+"echo done").start()
	families := r.families(3)
	r.signal(syscall.SIGTSTP)
	for _, f := range families {
		eventually(t, "the rank's group has stopped", func() bool { return state(f.descendant) == 'T' })
	}
	eventually(t, "the launcher has stopped", func() bool { return state(r.Process.Pid) == 'T' })
	time.Sleep(3 * time.Second)
	r.signal(syscall.SIGCONT)
	r.proceed()
	r.expect(0).expectLines("done", "done", "done")
}

func TestARepeatedSignalKeepsTheGrace(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--grace=1h", "sh", "-c", `trap "sleep 0.3; echo saved; exit" TERM HUP; echo >ready; while :; do sleep 0.05; done`).start()
	r.awaitFile("ready")
	// The launcher gets both at once when it continues, however busy the machine is.
	r.signal(syscall.SIGSTOP)
	eventually(t, "the launcher has stopped", func() bool { return state(r.Process.Pid) == 'T' })
	r.signal(syscall.SIGTERM)
	r.signal(syscall.SIGHUP)
	r.signal(syscall.SIGCONT)
	_ = r.Wait() // The status depends on which came first.
	r.expectLines("saved")
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	r := prepare(t, "sh", "-c", `trap "echo done; exit 0" USR1; echo >ready; while :; do sleep 0.05; done`)
	r.Path = "/bin/sh"
	r.Args = append([]string{"sh", "-c", `trap "" INT QUIT HUP; exec "$0" "$@"`}, r.Args...)
	r.start().awaitFile("ready")
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1} {
		r.signal(sig)
	}
	r.expect(0).expectLines("done")
}

func TestLimitsOfABatchSystemEndTheJob(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGALRM, syscall.SIGXCPU} {
		r := prepare(t, "sh", "-c", "ulimit -c 0; echo >ready; exec sleep 100").start()
		r.awaitFile("ready")
		r.signal(sig)
		r.expect(128+int(sig), "interrupted")
	}
}

func TestTimeLimit(t *testing.T) {
	t.Parallel()
	prepare(t, sevenHosts, "--timeout=300ms", "sleep", "100").expect(124, "time limit of 300ms")
}

func TestDetachedChildDoesNotHoldTheJob(t *testing.T) {
	t.Parallel()
	// One keeps the rank's pipes from outside its group, and ends when they close.
	r := prepare(t, "--hosts=far", "sh", "-c", enrol+`setsid sh -c 'echo >left; while echo >&2; do sleep 0.1; done' & `+awaitGo+"echo done").start()
	r.awaitFile("left")
	r.proceed()
	r.expect(0).expectLines("done")
	expectDead(t, r.families(1)...)
}

// detach starts a process outside the rank's group and session, and waits until it has left them.
const detach = `setsid sh -c 'echo $$ >detached.$PMI_RANK; exec sleep 100' >/dev/null 2>&1 3>&- & until [ -s detached.$PMI_RANK ]; do sleep 0.01; done; `

func (r *run) detached(rank int) int {
	r.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(r.awaitFile("detached." + strconv.Itoa(rank))))
	check(r.t, err)
	return pid
}

func TestAFailedJobLeavesNoDetachedProcess(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--hosts=localhost,far", "sh", "-c", detach+awaitGo+`[ $PMI_RANK = 0 ] && exit 3; sleep 100`).start()
	pids := []int{r.detached(0), r.detached(1)}
	r.proceed()
	r.expect(3)
	for _, pid := range pids {
		eventually(t, "the detached process is dead", func() bool { return state(pid) == 'Z' })
	}
}

func TestADaemonOutlivesItsJobsSuccessAndAnothersFailure(t *testing.T) {
	t.Parallel()
	pid := prepare(t, "sh", "-c", detach).expect(0).detached(0)
	prepare(t, "false").expect(1)
	if state(pid) == 'Z' {
		t.Fatal("the daemon was killed")
	}
	check(t, syscall.Kill(pid, syscall.SIGKILL))
}

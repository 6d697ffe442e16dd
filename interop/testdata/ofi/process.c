// What the Go runtime inside the provider must not change: signals, threads, fork and exit.
#include "harness.h"

#include <glob.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

static struct end a, b;
static volatile sig_atomic_t handled[NSIG];

static int is_library(struct dl_phdr_info *info, size_t size, void *name)
{
	return strstr(info->dlpi_name, name) != NULL;
}

static glob_t list_threads(void)
{
	glob_t found;
	OK(glob("/proc/self/task/*", 0, NULL, &found));
	return found;
}

TEST(another_provider_pays_nothing)
{
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	struct fi_info *other = fi_allocinfo();
	other->fabric_attr->prov_name = strdup("udp");
	OK(fi_getinfo(fi_version(), "127.0.0.1", NULL, FI_SOURCE, other, &info));
	OK(fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL));
	TRUE(dl_iterate_phdr(is_library, "libxnic-fi") && !dl_iterate_phdr(is_library, "libxnic-engine"));
	EQUAL(list_threads().gl_pathc, 1);
	open_end();
	TRUE(dl_iterate_phdr(is_library, "libxnic-engine"));
}

static void greedy_handler(int number)
{
	volatile char room[100000];
	for (size_t i = 0; i < sizeof(room); i += 64)
		room[i] = 0xff;
	handled[number]++;
}

TEST(handlers_and_masks_stay)
{
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD), sigaddset(&mask, SIGUSR2);
	OK(pthread_sigmask(SIG_SETMASK, &mask, NULL));
	signal(SIGUSR1, greedy_handler), signal(SIGSEGV, greedy_handler), signal(SIGPIPE, SIG_IGN);
	struct sigaction before[NSIG] = { 0 };
	for (int s = 1; s < NSIG; s++)
		sigaction(s, NULL, &before[s]);
	stack_t alternate_before, alternate;
	OK(sigaltstack(NULL, &alternate_before));
	open_pair(&a, &b);
	exchange(&a, &b, LARGE);
	OK(pthread_sigmask(SIG_SETMASK, NULL, &mask) || sigaltstack(NULL, &alternate));
	EQUAL(alternate.ss_sp, alternate_before.ss_sp);
	for (int s = 1; s < NSIG; s++) {
		struct sigaction now = { 0 };
		sigaction(s, NULL, &now);
		int flags = SA_ONSTACK | SA_SIGINFO | SA_RESTART;
		TRUE(s == SIGSTKFLT || (now.sa_handler == before[s].sa_handler && !((now.sa_flags ^ before[s].sa_flags) & flags)));
		EQUAL(sigismember(&mask, s), s == SIGCHLD || s == SIGUSR2);
	}
}

// A program that blocks a signal, to wait for it, must be the one to get it.
static void expect_to_get(const int *signals)
{
	open_pair(&a, &b);
	exchange(&a, &b, LARGE);
	for (const int *s = signals; *s; s++) {
		sigset_t one, pending;
		sigemptyset(&one), sigaddset(&one, *s);
		signal(*s, greedy_handler);
		OK(pthread_sigmask(SIG_BLOCK, &one, NULL) || kill(getpid(), *s));
		exchange(&a, &b, LARGE);
		OK(sigpending(&pending));
		TRUE(sigismember(&pending, *s) && !handled[*s]);
	}
}

TEST(no_thread_takes_the_programs_signals)
{
	expect_to_get((int[]){ SIGCHLD, SIGPROF, SIGURG, SIGINT, SIGUSR1, SIGRTMIN, 0 });
}

// Without the provider's handler, Go's threads keep the mask that Go chooses.
// That blocks SIGURG only if the GODEBUG that was linked in has taken effect.
TEST(go_does_not_preempt_by_signal)
{
	signal(SIGSTKFLT, greedy_handler);
	expect_to_get((int[]){ SIGURG, 0 });
	TRUE(!handled[SIGSTKFLT] && signal(SIGSTKFLT, SIG_DFL) == greedy_handler);
}

// The insertions make garbage, so that the collector runs.
TEST(late_handler_under_fast_timers)
{
	open_pair(&a, &b);
	signal(SIGALRM, greedy_handler), signal(SIGPROF, greedy_handler), signal(SIGURG, greedy_handler);
	struct itimerval often = { { 0, 200 }, { 0, 200 } };
	OK(setitimer(ITIMER_REAL, &often, NULL) || setitimer(ITIMER_PROF, &often, NULL));
	for (int i = 0; i < 300 || handled[SIGALRM] < 500 || handled[SIGPROF] < 10; i++) {
		exchange(&a, &b, i % 16 ? 8 : LARGE);
		for (int j = 0; j < 500; j++)
			OK(fi_av_remove(a.av, &(fi_addr_t){ introduce(&a, &b) }, 1, 0));
	}
	EQUAL(handled[SIGURG], 0);
}

static int fatal;

static void die(void)
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	signal(fatal, SIG_DFL); // some of libfabric's own providers set handlers
	open_pair(&a, &b);
	exchange(&a, &b, 8);
	int ends[2];
	if (fatal == SIGSEGV)
		*(volatile int *)NULL = 0;
	else if (fatal == SIGPIPE)
		OK(pipe(ends) || close(ends[0]) || write(ends[1], "x", 1) < 0);
	else
		kill(getpid(), fatal);
	pause();
}

TEST(default_effects_stay)
{
	for (int *s = (int[]){ SIGSEGV, SIGPIPE, SIGINT, SIGSTKFLT, 0 }; (fatal = *s); s++)
		EQUAL(WTERMSIG(in_child(die)), fatal);
}

static void try_the_parents_endpoint(void)
{
	EQUAL(fi_inject(a.ep, NULL, 0, 0), -FI_EOPBADSTATE);
	close_end(&b); // and a is left to exit
}

TEST(fork_and_system)
{
	open_pair(&a, &b);
	exchange(&a, &b, 8);
	OK(in_child(try_the_parents_endpoint));
	EQUAL(WEXITSTATUS(system("exit 3")), 3);
	exchange(&a, &b, LARGE), exchange(&b, &a, 8);
}

#define INJECTED 3000 // far more than the peer has given credit for

static void inject_and_end(bool closes)
{
	int names[2], status;
	uint64_t message[512] = { 0 };
	OK(pipe(names));
	pid_t child = fork();
	if (!child) {
		a = open_end();
		EQUAL(read(names[0], &b.name, sizeof(b.name)), sizeof(b.name));
		for (introduce(&a, &b); message[0] < INJECTED; message[0]++)
			OK(fi_inject(a.ep, message, sizeof(message), 0));
		if (closes)
			close_end(&a);
		(closes ? _exit : exit)(0);
	}
	b = open_end();
	EQUAL(write(names[1], &b.name, sizeof(b.name)), sizeof(b.name));
	for (int i = 0; i < INJECTED; i++) {
		OK(fi_recv(b.ep, message, sizeof(message), NULL, ANY, CONTEXT(1)));
		completion(b.rx, 1);
		EQUAL(message[0], i);
	}
	EQUAL(waitpid(child, &status, 0), child);
	OK(status);
}

TEST(close_delivers_injected_messages)
{
	inject_and_end(true);
}

TEST(exit_delivers_injected_messages)
{
	inject_and_end(false);
}

// fill sends to a peer that receives nothing, until that is refused. It returns how many sends were taken.
static int fill(fi_addr_t peer, bool injects)
{
	static char message[4096];
	struct iovec piece = { message, 1 };
	struct fi_msg confirmed = { .msg_iov = &piece, .iov_count = 1, .addr = peer };
	for (int taken = 0;; taken++) {
		ssize_t result = injects ? fi_inject(a.ep, message, sizeof(message), peer) :
					   fi_sendmsg(a.ep, &confirmed, FI_DELIVERY_COMPLETE);
		if (result == -FI_EAGAIN)
			return taken;
		OK(result);
	}
}

// open_stopped returns the address of an endpoint whose process is stopped, until the test ends.
static struct end open_stopped(void)
{
	struct end stopped = { 0 };
	int names[2], status;
	OK(pipe(names));
	pid_t child = fork();
	if (!child) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		stopped = open_end();
		EQUAL(write(names[1], &stopped.name, sizeof(stopped.name)), sizeof(stopped.name));
		_exit(raise(SIGSTOP));
	}
	EQUAL(waitpid(child, &status, WUNTRACED), child);
	TRUE(WIFSTOPPED(status));
	EQUAL(read(names[0], &stopped.name, sizeof(stopped.name)), sizeof(stopped.name));
	return stopped;
}

#define STOPPED 12 // enough to use up all that the peers share

static void send_past_stopped_peers(bool injects)
{
	struct end stopped[STOPPED];
	for (int i = 0; i < STOPPED; i++)
		stopped[i] = open_stopped();
	open_pair(&a, &b);
	int alone = injects ? (16 << 20) / (4096 + 512) : a.info->tx_attr->size, total = 0;
	for (int i = 0; i < STOPPED; i++) {
		total += fill(introduce(&a, &stopped[i]), injects);
		TRUE(total >= alone);
		OK(fi_tinject(a.ep, "healthy", 7, 0, 1));
		expect_text(&b, 0, 1, "healthy");
		exchange(&a, &b, LARGE);
	}
	TRUE(total <= alone * 4 / 3 + STOPPED * (injects ? 16 : 128));
	_exit(0); // exit would wait for the stopped peers
}

TEST(stopped_peers_leave_room_for_injects)
{
	send_past_stopped_peers(true);
}

TEST(stopped_peers_leave_room_for_sends)
{
	send_past_stopped_peers(false);
}

// number_in reads the first word of a thread's file. A thread that is running has no system call's number there.
static long number_in(const char *thread, const char *file)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc%s/%s", strrchr(thread, '/'), file);
	FILE *in = fopen(path, "r");
	TRUE(in);
	long number = -1;
	if (fscanf(in, "%ld", &number) != 1)
		number = -1;
	fclose(in);
	return number;
}

// Of Go's threads, it is sysmon that passes its time in nanosleep while the program makes calls.
TEST(only_sysmon_has_timer_slack)
{
	open_pair(&a, &b);
	glob_t threads = list_threads();
	const char *slack = NULL;
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		if (number_in(threads.gl_pathv[i], "timerslack_ns") == prctl(PR_GET_TIMERSLACK))
			continue;
		TRUE(!slack);
		slack = threads.gl_pathv[i];
	}
	TRUE(slack);
	for (int tries = 0; number_in(slack, "syscall") != SYS_nanosleep; tries++) {
		TRUE(tries < 10000);
		exchange(&a, &b, 8);
	}
}

//go:build ofi

// Keeps the program's signals off Go's threads, whose stacks are too small for a handler.
//
// Go unblocks SIGCHLD, SIGPROF, SIGRTMIN and a few more in each thread that it starts, and has no
// setting against that. So each thread first sends itself one of those. That is delivered
// the moment Go unblocks it, and its handler changes the mask to which the thread returns.
#include "engine.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

struct start {
	void *(*function)(void *);
	void *argument;
	long timer_slack;
};

// Go's first thread starts the runtime, and its second is sysmon. That one takes a rank that computes for
// a goroutine that is stuck in a system call, and so keeps waking every 20 us, on the rank's own core.
// Go has no setting for it, but with this slack it wakes only when the core takes an interrupt anyway.
#define SYSMON 1
#define SYSMON_SLACK 10000000 // nanoseconds

// slack_for_next returns the timer slack of a new thread, which must not inherit that of sysmon.
static long slack_for_next(void)
{
	static atomic_int threads;
	static long usual;
	int number = threads++;
	if (number == 0)
		usual = prctl(PR_GET_TIMERSLACK);
	return number == SYSMON ? SYSMON_SLACK : usual;
}

static void deafen(int number, siginfo_t *info, void *context)
{
	if (info->si_code != SI_TKILL || info->si_pid != getpid()) { // somebody else's
		signal(number, SIG_DFL);
		raise(number);
		return;
	}
	for (int s = 1; s < NSIG; s++) // one by one, since the kernel's set is shorter than a sigset_t
		sigaddset(&((ucontext_t *)context)->uc_sigmask, s);
}

// take_signal leaves the signal to a program that has a use for it.
static bool take_signal(void)
{
	struct sigaction now, ours = { .sa_sigaction = deafen, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigfillset(&ours.sa_mask);
	sigaction(XNIC_THREAD_SIGNAL, NULL, &now);
	return now.sa_sigaction == deafen || (now.sa_handler == SIG_DFL && !sigaction(XNIC_THREAD_SIGNAL, &ours, NULL));
}

// begin runs with every signal blocked.
static void *begin(void *allocated)
{
	struct start start = *(struct start *)allocated;
	free(allocated);
	prctl(PR_SET_TIMERSLACK, start.timer_slack);
	if (take_signal())
		raise(XNIC_THREAD_SIGNAL);
	return start.function(start.argument);
}

// The linker sends this library's calls of pthread_create here, and nobody else's.
typeof(pthread_create) __real_pthread_create;
__attribute__((visibility("hidden"))) typeof(pthread_create) __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*function)(void *), void *argument)
{
	struct start *start = malloc(sizeof(*start));
	if (!start)
		return EAGAIN;
	*start = (struct start){ function, argument, slack_for_next() };
	int error = __real_pthread_create(thread, attr, begin, start);
	if (error)
		free(start);
	return error;
}

// How a thread passes the time between polls: it spins while the engine says so, and then sleeps on a doorbell.
#include "provider.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND 1000000
// Of two threads that wait on one counter, the first to wake may clear the doorbell.
#define LONGEST_SLEEP (50 * MILLISECOND)
// So many empty polls take a few round trips. MPI never stops polling, and with more
// ranks than cores the rank that it waits for may need this core.
#define POLLS_BEFORE_YIELD 100

int64_t xnic_now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 * MILLISECOND + t.tv_nsec;
}

bool xnic_wait_object_known(enum fi_wait_obj object)
{
	return object == FI_WAIT_NONE || object == FI_WAIT_UNSPEC || object == FI_WAIT_YIELD || object == FI_WAIT_FD;
}

struct xnic_doorbell xnic_doorbell_new(enum fi_wait_obj kind, xnic_handle handle)
{
	return (struct xnic_doorbell){ .kind = kind, .handle = handle, .fd = -1 };
}

// descriptor makes one only now, since a program may have more queues than it may have files.
static int descriptor(struct xnic_doorbell *doorbell)
{
	if (doorbell->fd >= 0)
		return doorbell->fd;
	int none = -1, fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return -errno;
	if (!atomic_compare_exchange_strong(&doorbell->fd, &none, fd))
		close(fd);
	return doorbell->fd;
}

void xnic_doorbell_ring(struct xnic_doorbell *doorbell)
{
	if (doorbell->fd >= 0)
		eventfd_write(doorbell->fd, 1);
}

// arm returns 0 if the next event will make the descriptor readable, and -FI_EAGAIN if one is waiting.
static int arm(struct xnic_doorbell *doorbell)
{
	int fd = descriptor(doorbell);
	if (fd < 0)
		return fd;
	eventfd_read(fd, &(eventfd_t){ 0 });
	return doorbell->events ? -FI_EAGAIN : doorbell->handle ? ENGINE(xnicArm, doorbell->handle, fd) : 0;
}

int xnic_close_with_doorbell(struct fid *fid, const struct xnic_doorbell *doorbell)
{
	int fd = doorbell->fd, result = xnic_close(fid, doorbell->handle);
	if (!result && fd >= 0)
		close(fd);
	return result;
}

static struct xnic_doorbell *doorbell_of(struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_CQ:
		return &((struct xnic_cq *)fid)->doorbell;
	case FI_CLASS_CNTR:
		return &((struct xnic_counter *)fid)->doorbell;
	case FI_CLASS_EQ:
		return xnic_eq_doorbell(fid);
	}
	return NULL;
}

static bool has_descriptor(const struct xnic_doorbell *doorbell)
{
	return doorbell && (doorbell->kind == FI_WAIT_FD || doorbell->kind == FI_WAIT_UNSPEC);
}

int xnic_wait_control(struct fid *fid, int command, void *argument)
{
	struct xnic_doorbell *doorbell = doorbell_of(fid);
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = has_descriptor(doorbell) ? FI_WAIT_FD : doorbell->kind;
		return 0;
	}
	int fd = command != FI_GETWAIT ? -FI_ENOSYS : has_descriptor(doorbell) ? descriptor(doorbell) : -FI_ENODATA;
	if (fd < 0)
		return fd;
	*(int *)argument = fd;
	return 0;
}

int xnic_try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int result = 0;
	for (int i = 0; i < count && !result; i++) {
		struct xnic_doorbell *doorbell = doorbell_of(fids[i]);
		result = has_descriptor(doorbell) ? arm(doorbell) : -FI_EINVAL;
		if (result == -FI_EAGAIN && fids[i]->fclass == FI_CLASS_CQ)
			doorbell->events = 0; // a signal counts once
	}
	return result;
}

struct xnic_wait xnic_wait_start(int milliseconds)
{
	return (struct xnic_wait){ xnic_now(), (int64_t)milliseconds * MILLISECOND };
}

int xnic_wait_pause(const struct xnic_wait *wait, struct xnic_doorbell *doorbell)
{
	int64_t waited = xnic_now() - wait->start, left = wait->limit < 0 ? LONGEST_SLEEP : wait->limit - waited;
	if (left <= 0)
		return -FI_ETIMEDOUT;
	bool spin = doorbell->handle && ENGINE(xnicKeepPolling, doorbell->handle) > 0;
	int result = spin ? -FI_EAGAIN : arm(doorbell);
	if (result)
		return result == -FI_EAGAIN ? 0 : result;
	struct timespec sleep = { .tv_nsec = left < LONGEST_SLEEP ? left : LONGEST_SLEEP };
	return ppoll(&(struct pollfd){ doorbell->fd, POLLIN, 0 }, 1, &sleep, NULL) < 0 ? -errno : 0;
}

// core_is_wanted reports whether another thread has had this one's core since the last call.
static bool core_is_wanted(void)
{
	static __thread long switches;
	long before = switches;
	struct rusage usage = { 0 };
	getrusage(RUSAGE_THREAD, &usage);
	switches = usage.ru_nivcsw;
	return switches != before;
}

// A yield costs several polls, which a program that tests between steps of its work would
// pay at each step. So one follows another only for as long as somebody takes the core.
void xnic_polled(bool found)
{
	static __thread int empty_polls;
	static __thread int64_t idle_since;
	if (found) {
		empty_polls = 0;
		idle_since = 0;
		return;
	}
	if (++empty_polls < POLLS_BEFORE_YIELD)
		return;
	xnic_watch_for_deadlock(&idle_since);
	sched_yield();
	empty_polls = core_is_wanted() ? POLLS_BEFORE_YIELD : 0;
}

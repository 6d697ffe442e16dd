// The event queue. It carries the program's own events, and those of address vectors.
#include "provider.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/queue.h>
#include <unistd.h>

struct event {
	STAILQ_ENTRY(event) next;
	bool failed; // bytes is a struct fi_eq_err_entry
	uint32_t kind;
	size_t size;
	char bytes[];
};

struct xnic_eq {
	struct fid_eq fid;
	struct xnic_fabric *fabric;
	struct xnic_doorbell doorbell;
	atomic_int users;
	pthread_mutex_t lock;
	STAILQ_HEAD(, event) events;
};

static ssize_t push(struct fid_eq *fid, const struct event *head, const void *bytes)
{
	struct xnic_eq *eq = (struct xnic_eq *)fid;
	struct event *event = malloc(sizeof(*head) + head->size);
	if (!event)
		return -FI_ENOMEM;
	*event = *head;
	memcpy(event->bytes, bytes, head->size);
	pthread_mutex_lock(&eq->lock);
	STAILQ_INSERT_TAIL(&eq->events, event, next);
	eq->doorbell.events++;
	pthread_mutex_unlock(&eq->lock);
	xnic_doorbell_ring(&eq->doorbell);
	return head->size;
}

static ssize_t pop(struct fid_eq *fid, bool failed, uint32_t *kind, void *buf, size_t size, uint64_t flags)
{
	struct xnic_eq *eq = (struct xnic_eq *)fid;
	pthread_mutex_lock(&eq->lock);
	struct event *event = STAILQ_FIRST(&eq->events);
	ssize_t result = !event || (failed && !event->failed) ? -FI_EAGAIN :
			 event->failed && !failed	      ? -FI_EAVAIL :
			 size < event->size		      ? -FI_ETOOSMALL :
								(ssize_t)event->size;
	if (result >= 0) {
		memcpy(buf, event->bytes, event->size);
		if (kind)
			*kind = event->kind;
		if (!(flags & FI_PEEK)) {
			STAILQ_REMOVE_HEAD(&eq->events, next);
			eq->doorbell.events--;
			free(event);
		}
	}
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_write(struct fid_eq *eq, uint32_t kind, const void *buf, size_t size, uint64_t flags)
{
	return push(eq, &(struct event){ .kind = kind, .size = size }, buf);
}

int xnic_eq_fail(struct fid_eq *eq, const struct fi_eq_err_entry *entry)
{
	return push(eq, &(struct event){ .failed = true, .size = sizeof(*entry) }, entry);
}

static ssize_t eq_read(struct fid_eq *eq, uint32_t *kind, void *buf, size_t size, uint64_t flags)
{
	return pop(eq, false, kind, buf, size, flags);
}

static ssize_t eq_read_error(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
	void *lent = entry->err_data_size ? entry->err_data : NULL;
	ssize_t result = pop(eq, true, NULL, entry, sizeof(*entry), flags);
	entry->err_data = lent;
	return result;
}

static ssize_t eq_wait(struct fid_eq *eq, uint32_t *kind, void *buf, size_t size, int timeout, uint64_t flags)
{
	struct xnic_doorbell *doorbell = xnic_eq_doorbell(&eq->fid);
	if (doorbell->kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	for (struct xnic_wait wait = xnic_wait_start(timeout);;) {
		ssize_t result = eq_read(eq, kind, buf, size, flags);
		if (result != -FI_EAGAIN)
			return result;
		if ((result = xnic_wait_pause(&wait, doorbell)))
			return result == -FI_ETIMEDOUT || result == -FI_EINTR ? -FI_EAGAIN : result;
	}
}

static const char *eq_describe(struct fid_eq *eq, int error, const void *data, char *buf, size_t size)
{
	if (!buf || !size)
		return fi_strerror(error);
	snprintf(buf, size, "%s", fi_strerror(error));
	return buf;
}

struct xnic_doorbell *xnic_eq_doorbell(struct fid *eq)
{
	return &((struct xnic_eq *)eq)->doorbell;
}

void xnic_eq_use(struct fid_eq *eq, int change)
{
	((struct xnic_eq *)eq)->users += change;
}

static int eq_close(struct fid *fid)
{
	struct xnic_eq *eq = (struct xnic_eq *)fid;
	if (eq->users > 0)
		return -FI_EBUSY;
	for (struct event *event; (event = STAILQ_FIRST(&eq->events)); free(event))
		STAILQ_REMOVE_HEAD(&eq->events, next);
	if (eq->doorbell.fd >= 0)
		close(eq->doorbell.fd);
	eq->fabric->children--;
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, NOSYS, xnic_wait_control);
static struct fi_ops_eq eq_ops = { sizeof(eq_ops), eq_read, eq_read_error, eq_write, eq_wait, eq_describe };

int xnic_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context)
{
	if (!attr || attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EINVAL;
	if (!xnic_wait_object_known(attr->wait_obj))
		return -FI_ENOSYS;
	struct xnic_eq *eq = malloc(sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	*eq = (struct xnic_eq){
		.fid = { { FI_CLASS_EQ, context, &eq_fid_ops }, &eq_ops },
		.fabric = (struct xnic_fabric *)fabric,
		.doorbell = xnic_doorbell_new(attr->wait_obj, 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	STAILQ_INIT(&eq->events);
	eq->fabric->children++;
	*out = &eq->fid;
	return 0;
}

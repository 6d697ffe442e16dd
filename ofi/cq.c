// The completion queue. Reading it drives its endpoints.
#include "provider.h"

#include <stdio.h>

// From version 1.20 on, an error entry ends with the source's address.
struct error_with_source {
	char older[offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t)];
	fi_addr_t source;
};

// In prov_errno, this says that err_data holds text.
#define EXPLAINED (1 << 16)

// Each format is the start of the next.
static const size_t entry_sizes[] = {
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

struct reading {
	struct xnic_cq *cq;
	void *buf;
	size_t count;
	fi_addr_t *sources;
};

static ssize_t read_once(void *argument)
{
	const struct reading *r = argument;
	return ENGINE(xnicRead, r->cq->handle, r->buf, r->cq->entry_size, r->count, r->sources);
}

static ssize_t cq_read_from(struct fid_cq *cq, void *buf, size_t count, fi_addr_t *sources)
{
	ssize_t result = xnic_poll_for_reply(read_once, &(struct reading){ (struct xnic_cq *)cq, buf, count, sources });
	xnic_polled(result != -FI_EAGAIN);
	return result;
}

static ssize_t cq_read(struct fid_cq *cq, void *buf, size_t count)
{
	return cq_read_from(cq, buf, count, NULL);
}

// give_cause copies the text to the program's buffer if it has lent one. A routine error has
// none, which is as well: some MPIs read those into an entry that they have not initialized.
static void give_cause(struct xnic_cq *cq, struct fi_cq_err_entry *entry)
{
	size_t size = cq->cause.bytes[0] ? strlen(cq->cause.bytes) + 1 : 0;
	bool sized = FI_VERSION_GE(cq->api_version, FI_VERSION(1, 5));
	if (size && sized && entry->err_data_size && entry->err_data) {
		size = size < entry->err_data_size ? size : entry->err_data_size;
		snprintf(entry->err_data, size, "%s", cq->cause.bytes);
	} else if (size || !sized || !entry->err_data_size) {
		entry->err_data = size ? cq->cause.bytes : NULL;
	}
	if (sized)
		entry->err_data_size = size;
}

static ssize_t cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct xnic_cq *cq = (struct xnic_cq *)fid;
	fi_addr_t source;
	ssize_t result = ENGINE(xnicReadError, cq->handle, entry, &source, &cq->cause);
	if (result != 1)
		return result;
	entry->prov_errno = cq->cause.bytes[0] ? EXPLAINED | entry->err : entry->err;
	if (cq->cause.bytes[0])
		FI_WARN(&xnic_provider, FI_LOG_EP_DATA, "%s\n", cq->cause.bytes);
	if (FI_VERSION_GE(cq->api_version, FI_VERSION(1, 20)))
		((struct error_with_source *)entry)->source = source;
	give_cause(cq, entry);
	return 1;
}

static ssize_t cq_wait_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources, const void *condition, int timeout)
{
	struct xnic_cq *cq = (struct xnic_cq *)fid;
	if (cq->doorbell.kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	for (struct xnic_wait wait = xnic_wait_start(timeout);;) {
		ssize_t result = cq_read_from(fid, buf, count, sources);
		if (result != -FI_EAGAIN || atomic_exchange(&cq->doorbell.events, 0))
			return result;
		if ((result = xnic_wait_pause(&wait, &cq->doorbell)))
			return result == -FI_ETIMEDOUT || result == -FI_EINTR ? -FI_EAGAIN : result;
	}
}

static ssize_t cq_wait(struct fid_cq *cq, void *buf, size_t count, const void *condition, int timeout)
{
	return cq_wait_from(cq, buf, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct xnic_cq *cq = (struct xnic_cq *)fid;
	if (cq->doorbell.kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	cq->doorbell.events = 1;
	xnic_doorbell_ring(&cq->doorbell);
	return 0;
}

static const char *cq_describe(struct fid_cq *cq, int error, const void *cause, char *buf, size_t size)
{
	const char *text = error & EXPLAINED && cause ? cause : fi_strerror(error & ~EXPLAINED);
	if (!buf || !size)
		return text;
	snprintf(buf, size, "%s", text);
	return buf;
}

static int cq_close(struct fid *fid)
{
	return xnic_close_with_doorbell(fid, &((struct xnic_cq *)fid)->doorbell);
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, NOSYS, xnic_wait_control);

static struct fi_ops_cq cq_ops = {
	sizeof(cq_ops), cq_read, cq_read_from, cq_read_error, cq_wait, cq_wait_from, cq_signal, cq_describe,
};

// The queue grows as needed, so its size is only a hint.
int xnic_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out, void *context)
{
	struct xnic_domain *domain = (struct xnic_domain *)fid;
	if (!attr || attr->format > FI_CQ_FORMAT_TAGGED || attr->flags & ~FI_AFFINITY)
		return -FI_EINVAL;
	if (!xnic_wait_object_known(attr->wait_obj))
		return -FI_ENOSYS;
	struct xnic_cq *cq = calloc(1, sizeof(*cq));
	int result = cq ? ENGINE(xnicOpenQueue, domain->handle, &cq->handle) : -FI_ENOMEM;
	if (result) {
		free(cq);
		return result;
	}
	attr->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &cq_fid_ops }, &cq_ops };
	cq->api_version = domain->fabric->fid.api_version;
	cq->entry_size = entry_sizes[attr->format];
	cq->doorbell = xnic_doorbell_new(attr->wait_obj, cq->handle);
	*out = &cq->fid;
	return 0;
}

// The counter. Reading it drives its endpoints.
#include "provider.h"

// A tally is a counter's two values.
struct tally {
	uint64_t successes, failures;
};

static struct tally tally(struct fid_cntr *fid)
{
	struct tally t = { 0 };
	ENGINE(xnicCount, ((struct xnic_counter *)fid)->handle, true, &t.successes, &t.failures);
	return t;
}

static uint64_t counter_read(struct fid_cntr *counter)
{
	return tally(counter).successes;
}

static uint64_t counter_read_errors(struct fid_cntr *counter)
{
	return tally(counter).failures;
}

static int adjust(struct fid_cntr *fid, bool failures, bool add, uint64_t value)
{
	return ENGINE(xnicAdjust, ((struct xnic_counter *)fid)->handle, failures, add, value);
}

static int counter_add(struct fid_cntr *counter, uint64_t value)
{
	return adjust(counter, false, true, value);
}

static int counter_set(struct fid_cntr *counter, uint64_t value)
{
	return adjust(counter, false, false, value);
}

static int counter_add_errors(struct fid_cntr *counter, uint64_t value)
{
	return adjust(counter, true, true, value);
}

static int counter_set_errors(struct fid_cntr *counter, uint64_t value)
{
	return adjust(counter, true, false, value);
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct xnic_counter *counter = (struct xnic_counter *)fid;
	struct tally before = { 0 };
	if (counter->doorbell.kind == FI_WAIT_NONE)
		return -FI_EINVAL;
	// The first look drives nothing, so that a failure in the first poll counts as a change.
	int result = ENGINE(xnicCount, counter->handle, false, &before.successes, &before.failures);
	for (struct xnic_wait wait = xnic_wait_start(timeout); !result || result == -FI_EINTR; result = xnic_wait_pause(&wait, &counter->doorbell)) {
		struct tally now = tally(fid);
		xnic_polled(now.successes >= threshold);
		if (now.successes >= threshold)
			return 0;
		if (now.failures != before.failures)
			return -FI_EAVAIL;
	}
	return result;
}

static int counter_close(struct fid *fid)
{
	return xnic_close_with_doorbell(fid, &((struct xnic_counter *)fid)->doorbell);
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, NOSYS, xnic_wait_control);

static struct fi_ops_cntr counter_ops = {
	sizeof(counter_ops), counter_read, counter_read_errors, counter_add, counter_set, counter_wait, counter_add_errors, counter_set_errors,
};

int xnic_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out, void *context)
{
	if (!attr || attr->flags)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP || !xnic_wait_object_known(attr->wait_obj))
		return -FI_ENOSYS;
	struct xnic_counter *counter = calloc(1, sizeof(*counter));
	int result = counter ? ENGINE(xnicOpenCounter, ((struct xnic_domain *)domain)->handle, &counter->handle) : -FI_ENOMEM;
	if (result) {
		free(counter);
		return result;
	}
	counter->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &counter_fid_ops }, &counter_ops };
	counter->doorbell = xnic_doorbell_new(attr->wait_obj, counter->handle);
	*out = &counter->fid;
	return 0;
}

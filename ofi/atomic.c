// The ten forms of atomic operation, each reduced to a struct xnic_atomic, and the queries about them.
#include "provider.h"

#define ATOMICMSG_FLAGS (XNIC_SEND_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_ATOMIC | FI_READ | FI_WRITE)

#define EP ((struct xnic_endpoint *)ep)
#define ONE(buf, count) &(struct fi_ioc){ (void *)(buf), count }
#define TX (EP->tx.defaults | EP->tx.always)

static ssize_t post(struct fid_ep *ep, struct xnic_atomic *a, fi_addr_t peer, uint64_t data, uint64_t flags, void *context)
{
	// An operation that fetches counts as a read.
	flags = FI_ATOMIC | (a->form ? FI_READ : FI_WRITE) | (flags & ~(FI_READ | FI_WRITE));
	struct xnic_transfer t = { .addr = peer, .data = data, .flags = flags, .context = (uintptr_t)context };
	ssize_t result = ENGINE(xnicAtomic, EP->handle, &t, a);
	xnic_polled(result != -FI_EAGAIN);
	return result;
}

static struct xnic_atomic plain(const struct fi_ioc *operands, size_t count, uint64_t offset, uint64_t key,
				enum fi_datatype type, enum fi_op op)
{
	return (struct xnic_atomic){
		.operands = operands, .operand_count = count, .key = key, .offset = offset, .room = SIZE_MAX, .type = type, .op = op,
	};
}

static void add_results(struct xnic_atomic *a, const struct fi_ioc *results, size_t count)
{
	a->results = results;
	a->result_count = count;
	a->form = FI_FETCH_ATOMIC;
}

static void add_compares(struct xnic_atomic *a, const struct fi_ioc *compares, size_t count)
{
	a->compares = compares;
	a->compare_count = count;
	a->form = FI_COMPARE_ATOMIC;
}

static struct xnic_atomic of_message(const struct fi_msg_atomic *m)
{
	return plain(m->msg_iov, m->iov_count, 0, 0, m->datatype, m->op);
}

static ssize_t post_message(struct fid_ep *ep, struct xnic_atomic *a, const struct fi_msg_atomic *m, uint64_t flags)
{
	if (flags & ~ATOMICMSG_FLAGS)
		return -FI_EBADFLAGS;
	if (m->rma_iov_count != 1 || !m->rma_iov)
		return -FI_EINVAL;
	a->key = m->rma_iov->key;
	a->offset = m->rma_iov->addr;
	a->room = m->rma_iov->count;
	return post(ep, a, m->addr, m->data, flags | EP->tx.always, m->context);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count, fi_addr_t to,
			     uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	struct xnic_atomic a = plain(iov, count, offset, key, type, op);
	return post(ep, &a, to, 0, TX, context);
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count, void *desc, fi_addr_t to, uint64_t offset,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_writev(ep, ONE(buf, count), NULL, 1, to, offset, key, type, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *m, uint64_t flags)
{
	struct xnic_atomic a = of_message(m);
	return post_message(ep, &a, m, flags);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t to, uint64_t offset, uint64_t key,
			     enum fi_datatype type, enum fi_op op)
{
	struct xnic_atomic a = plain(ONE(buf, count), 1, offset, key, type, op);
	return post(ep, &a, to, 0, FI_INJECT, NULL);
}

static ssize_t atomic_fetchv(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count, struct fi_ioc *results,
			     void **result_desc, size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key,
			     enum fi_datatype type, enum fi_op op, void *context)
{
	struct xnic_atomic a = plain(iov, count, offset, key, type, op);
	add_results(&a, results, result_count);
	return post(ep, &a, to, 0, TX, context);
}

static ssize_t atomic_fetch(struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result, void *result_desc,
			    fi_addr_t to, uint64_t offset, uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_fetchv(ep, ONE(buf, count), NULL, 1, ONE(result, count), NULL, 1, to, offset, key, type, op, context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *ep, const struct fi_msg_atomic *m, struct fi_ioc *results, void **result_desc,
			       size_t result_count, uint64_t flags)
{
	struct xnic_atomic a = of_message(m);
	add_results(&a, results, result_count);
	return post_message(ep, &a, m, flags);
}

static ssize_t atomic_comparev(struct fid_ep *ep, const struct fi_ioc *iov, void **desc, size_t count,
			       const struct fi_ioc *compares, void **compare_desc, size_t compare_count, struct fi_ioc *results,
			       void **result_desc, size_t result_count, fi_addr_t to, uint64_t offset, uint64_t key,
			       enum fi_datatype type, enum fi_op op, void *context)
{
	struct xnic_atomic a = plain(iov, count, offset, key, type, op);
	add_results(&a, results, result_count);
	add_compares(&a, compares, compare_count);
	return post(ep, &a, to, 0, TX, context);
}

static ssize_t atomic_compare(struct fid_ep *ep, const void *buf, size_t count, void *desc, const void *compare,
			      void *compare_desc, void *result, void *result_desc, fi_addr_t to, uint64_t offset, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return atomic_comparev(ep, ONE(buf, count), NULL, 1, ONE(compare, count), NULL, 1, ONE(result, count), NULL, 1, to,
			       offset, key, type, op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *ep, const struct fi_msg_atomic *m, const struct fi_ioc *compares,
				 void **compare_desc, size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	struct xnic_atomic a = of_message(m);
	add_results(&a, results, result_count);
	add_compares(&a, compares, compare_count);
	return post_message(ep, &a, m, flags);
}

int xnic_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags == FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	struct xnic_atomic a = { .type = type, .op = op, .form = flags };
	return ENGINE(xnicAtomicLimits, &a, attr ?: &(struct fi_atomic_attr){ 0 });
}

static int most_elements(enum fi_datatype type, enum fi_op op, uint64_t form, size_t *count)
{
	struct fi_atomic_attr attr;
	int result = xnic_query_atomic(NULL, type, op, &attr, form);
	if (!result && count)
		*count = attr.count;
	return result;
}

static int write_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return most_elements(type, op, 0, count);
}

static int fetch_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return most_elements(type, op, FI_FETCH_ATOMIC, count);
}

static int compare_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return most_elements(type, op, FI_COMPARE_ATOMIC, count);
}

struct fi_ops_atomic xnic_atomic_ops = {
	sizeof(xnic_atomic_ops), atomic_write, atomic_writev, atomic_writemsg, atomic_inject,
	atomic_fetch, atomic_fetchv, atomic_fetchmsg, atomic_compare, atomic_comparev, atomic_comparemsg,
	write_valid, fetch_valid, compare_valid,
};

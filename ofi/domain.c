// The domain, whose objects share a lock.
#include "provider.h"

static int domain_close(struct fid *fid)
{
	struct xnic_domain *domain = (struct xnic_domain *)fid;
	struct xnic_fabric *fabric = domain->fabric;
	int result = xnic_close(fid, domain->handle);
	fabric->children -= !result;
	return result;
}

// An event queue may be bound. The domain has nothing to put there.
static int domain_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	return bound->fclass != FI_CLASS_EQ ? -FI_EINVAL : flags ? -FI_EBADFLAGS : 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, NOSYS);

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = xnic_av_open,
	.cq_open = xnic_cq_open,
	.cntr_open = xnic_counter_open,
	.endpoint = xnic_endpoint_open,
	.scalable_ep = NOSYS,
	.poll_open = NOSYS,
	.stx_ctx = NOSYS,
	.srx_ctx = NOSYS,
	.query_atomic = xnic_query_atomic,
	.query_collective = NOSYS,
	.endpoint2 = NOSYS,
};

int xnic_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	if (!attr || (attr->auth_key && attr->auth_key_size != XNIC_KEY_SIZE))
		return -FI_EINVAL;
	int result = xnic_load_engine();
	if (result)
		return result;
	struct xnic_domain *domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	if ((result = ENGINE(xnicOpenDomain, attr->data_progress == FI_PROGRESS_AUTO, &domain->handle))) {
		free(domain);
		return result;
	}
	domain->fid = (struct fid_domain){ { FI_CLASS_DOMAIN, context, &domain_fid_ops }, &domain_ops, &xnic_mr_ops };
	domain->fabric = (struct xnic_fabric *)fabric;
	domain->fabric->children++;
	domain->family = info->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_INET;
	if ((domain->keyed = attr->auth_key))
		memcpy(domain->key, attr->auth_key, XNIC_KEY_SIZE);
	*out = &domain->fid;
	return 0;
}

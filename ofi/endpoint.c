// The endpoint: what is bound to it, its name and its options.
#include "provider.h"

#include <stdio.h>

#define DEFAULT_MIN_MULTI_RECV 64

// open_endpoint opens xnic's own, when the program first needs its name or enables it.
static int open_endpoint(struct xnic_endpoint *ep)
{
	if (ep->open)
		return 0;
	struct xnic_text cause = { "" };
	int result = ENGINE(xnicOpenEndpoint, ep->handle, &ep->addr, ep->keyed ? ep->key : NULL, &cause);
	if (cause.bytes[0])
		xnic_explain(cause.bytes);
	ep->open = !result;
	return result;
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	union xnic_sockaddr addr;
	char interface[IF_NAMESIZE];
	if (ep->open)
		return -FI_EOPBADSTATE;
	if (!xnic_read_sockaddr(name, size, ep->family, &addr))
		return -FI_EINVAL;
	if (!xnic_choose_source(&addr, NULL, NULL, interface))
		return -FI_EADDRNOTAVAIL;
	ep->addr = xnic_from_sockaddr(&addr);
	return 0;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	size_t room = *size;
	int result = open_endpoint(ep);
	if (result)
		return result;
	xnic_write_sockaddr(&ep->addr, ep->family, name, size);
	return room < *size ? -FI_ETOOSMALL : 0;
}

static int bind_cq(struct xnic_endpoint *ep, struct xnic_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION) || !(flags & (FI_SEND | FI_RECV)))
		return -FI_EBADFLAGS;
	int result = ENGINE(xnicBind, ep->handle, cq->handle, flags);
	uint64_t always = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	if (!result && flags & FI_SEND)
		ep->tx.always = always;
	if (!result && flags & FI_RECV)
		ep->rx.always = always;
	return result;
}

static int endpoint_bind(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	if (ep->enabled)
		return -FI_EOPBADSTATE;
	switch (bound->fclass) {
	case FI_CLASS_CQ:
		return bind_cq(ep, (struct xnic_cq *)bound, flags);
	case FI_CLASS_CNTR:
		return ENGINE(xnicBind, ep->handle, ((struct xnic_counter *)bound)->handle, flags);
	case FI_CLASS_AV:
		return ENGINE(xnicBind, ep->handle, ((struct xnic_av *)bound)->handle, flags);
	case FI_CLASS_EQ: // an endpoint without connections has no events
		return 0;
	}
	return -FI_EINVAL;
}

static int enable(struct xnic_endpoint *ep)
{
	int result = open_endpoint(ep) ?: ENGINE(xnicEnable, ep->handle, ep->min_multi_recv);
	ep->enabled = !result;
	return result;
}

static int access_flags(struct xnic_endpoint *ep, bool set, uint64_t *flags)
{
	if (!flags || !(*flags & FI_SEND) == !(*flags & FI_RECV))
		return -FI_EINVAL;
	struct xnic_direction *direction = *flags & FI_SEND ? &ep->tx : &ep->rx;
	uint64_t wanted = *flags & ~(FI_SEND | FI_RECV);
	if (!set)
		*flags = direction->defaults;
	else if (wanted & ~(direction == &ep->tx ? XNIC_SEND_FLAGS : XNIC_RECV_FLAGS))
		return -FI_EBADFLAGS;
	else
		direction->defaults = wanted;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *argument)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return access_flags(ep, command == FI_SETOPSFLAG, argument);
	return command == FI_ENABLE ? enable(ep) : -FI_ENOSYS;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	size_t room = *size;
	if (room < (*size = sizeof(size_t)))
		return -FI_ETOOSMALL;
	*(size_t *)value = ((struct xnic_endpoint *)fid)->min_multi_recv;
	return 0;
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (size != sizeof(size_t))
		return -FI_EINVAL;
	ep->min_multi_recv = *(const size_t *)value;
	return ep->enabled ? enable(ep) : 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	return ENGINE(xnicCancel, ((struct xnic_endpoint *)fid)->handle, (uintptr_t)context);
}

static int endpoint_close(struct fid *fid)
{
	struct xnic_endpoint *ep = (struct xnic_endpoint *)fid;
	int wanted = 0;
	char *report = NULL;
	fi_param_get_bool(&xnic_provider, "report", &wanted);
	if (wanted && ep->open && !ENGINE(xnicReport, ep->handle, &report))
		xnic_explain(report);
	free(report);
	return xnic_close(fid, ep->handle);
}

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);
static struct fi_ops_ep endpoint_ops = { sizeof(endpoint_ops), cancel, get_option, set_option, NOSYS, NOSYS, NOSYS, NOSYS };
static struct fi_ops_cm name_ops = { sizeof(name_ops), set_name, get_name, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS };

static int configure(struct xnic_endpoint *ep, const struct xnic_domain *domain, const struct fi_info *info)
{
	const struct fi_ep_attr *attr = info->ep_attr;
	if (attr->type != FI_EP_RDM || (attr->auth_key && attr->auth_key_size != XNIC_KEY_SIZE))
		return -FI_EINVAL;
	ep->keyed = attr->auth_key || domain->keyed;
	memcpy(ep->key, attr->auth_key ?: domain->key, XNIC_KEY_SIZE);
	ep->tx.defaults = info->tx_attr ? info->tx_attr->op_flags & XNIC_SEND_FLAGS : 0;
	ep->rx.defaults = info->rx_attr ? info->rx_attr->op_flags & XNIC_RECV_FLAGS : 0;
	ep->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	ep->family = domain->family;
	union xnic_sockaddr anywhere = { .v6 = { .sin6_family = ep->family } };
	return set_name(&ep->fid.fid, info->src_addr ?: &anywhere, info->src_addr ? info->src_addrlen : sizeof(anywhere));
}

int xnic_endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context)
{
	struct xnic_domain *domain = (struct xnic_domain *)fid;
	if (!info || !info->ep_attr)
		return -FI_EINVAL;
	uint64_t order = info->tx_attr ? info->tx_attr->msg_order : 0;
	struct xnic_endpoint *ep = calloc(1, sizeof(*ep));
	int result = ep ? configure(ep, domain, info) : -FI_ENOMEM;
	if (!result)
		result = ENGINE(xnicNewEndpoint, domain->handle, info->caps, order, &ep->handle);
	if (result) {
		free(ep);
		return result;
	}
	ep->fid = (struct fid_ep){
		{ FI_CLASS_EP, context, &endpoint_fid_ops },
		&endpoint_ops, &name_ops, &xnic_msg_ops, &xnic_rma_ops, &xnic_tagged_ops, &xnic_atomic_ops, &xnic_no_collectives,
	};
	*out = &ep->fid;
	return 0;
}

// The entry that libfabric looks for, and the fabric object.
#include "provider.h"

#include <stdio.h>

// The provider uses only what libfabric 1.17 declares, which later versions extend.
#define NEWEST_MAJOR 2

struct fi_provider xnic_provider = {
	.name = "xnic",
	.version = FI_VERSION(0, 1),
	.getinfo = xnic_getinfo,
	.fabric = xnic_fabric_open,
	.cleanup = xnic_leave_engine,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	// libfabric passes over a provider that is older than the version a program asks for.
	uint32_t running = fi_version();
	xnic_provider.fi_version = FI_MAJOR(running) > NEWEST_MAJOR ? FI_VERSION(NEWEST_MAJOR, 0xffff) : running;

	fi_param_define(&xnic_provider, "toward", FI_PARAM_STRING,
			"Hosts of the job, with commas between. Unless XNIC_IFACE is set, the interface is "
			"that of the route to the first which is another host, or else that of this host's entry");
	fi_param_define(&xnic_provider, "report", FI_PARAM_BOOL,
			"Print each endpoint's device and counters as it closes, in a line of JSON on standard error");
	return &xnic_provider;
}

void xnic_explain(const char *cause)
{
	fprintf(stderr, "%s\n", cause);
}

static int fabric_close(struct fid *fid)
{
	if (((struct xnic_fabric *)fid)->children > 0)
		return -FI_EBUSY;
	free(fid);
	return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, NOSYS, NOSYS);

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = xnic_domain_open,
	.eq_open = xnic_eq_open,
	.passive_ep = NOSYS,
	.wait_open = NOSYS,
	.trywait = xnic_try_wait,
	.domain2 = NOSYS,
};

int xnic_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context)
{
	struct xnic_fabric *fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){ { FI_CLASS_FABRIC, context, &fabric_fid_ops }, &fabric_ops, attr->api_version };
	*out = &fabric->fid;
	return 0;
}

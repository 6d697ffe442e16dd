// The tables of what the provider does not offer. libfabric calls slots unchecked.
#include "provider.h"

#include <rdma/fi_collective.h>

ssize_t xnic_unsupported(void)
{
	return -FI_ENOSYS;
}

struct fi_ops_collective xnic_no_collectives = {
	sizeof(xnic_no_collectives), NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS, NOSYS,
};

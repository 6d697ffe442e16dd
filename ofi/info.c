// fi_getinfo: what the provider offers, and whether that meets a program's hints.
#include "provider.h"

#include <limits.h>

#define KINDS (FI_MSG | FI_TAGGED)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ACCESSES (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ONE_SIDED (FI_RMA | FI_ATOMIC)
#define TX_CAPS (KINDS | FI_SEND | ONE_SIDED | FI_READ | FI_WRITE)
#define RX_CAPS (KINDS | FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | ONE_SIDED | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define CAPS (TX_CAPS | RX_CAPS | COMM_CAPS | FI_REMOTE_CQ_DATA)
#define MANY 65536

#define ATOMIC_ORDERS (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
// These always hold. The others make accesses wait for each other, so only a program that asks gets them.
#define USUAL_ORDERS \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAS | FI_ORDER_RAS | FI_ORDER_RAR | FI_ORDER_RMA_RAR | ATOMIC_ORDERS)
#define ORDERS \
	(USUAL_ORDERS | FI_ORDER_SAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)

static const struct fi_tx_attr tx_offer = {
	.inject_size = XNIC_INJECT_SIZE, .size = XNIC_QUEUE_SIZE, .iov_limit = XNIC_IOV_LIMIT,
	.rma_iov_limit = 1,
};

static const struct fi_rx_attr rx_offer = {
	.size = XNIC_QUEUE_SIZE, .iov_limit = XNIC_IOV_LIMIT,
};

static const struct fi_ep_attr ep_offer = {
	.type = FI_EP_RDM, .protocol = FI_PROV_SPECIFIC | 'x', .protocol_version = 1, .max_msg_size = SSIZE_MAX,
	.max_order_raw_size = SIZE_MAX, .max_order_war_size = SIZE_MAX, .max_order_waw_size = SIZE_MAX,
	.mem_tag_format = 0xaaaaaaaaaaaaaaaa, // 64 fields of one bit
	.tx_ctx_cnt = 1, .rx_ctx_cnt = 1,
};

static const struct fi_domain_attr domain_offer = {
	.threading = FI_THREAD_SAFE, .control_progress = FI_PROGRESS_AUTO, .data_progress = FI_PROGRESS_MANUAL,
	.resource_mgmt = FI_RM_ENABLED, .av_type = FI_AV_UNSPEC, .caps = COMM_CAPS, .cq_data_size = 4,
	.cq_cnt = MANY, .ep_cnt = MANY, .tx_ctx_cnt = MANY, .rx_ctx_cnt = MANY, .cntr_cnt = MANY, .mr_cnt = MANY,
	.max_ep_tx_ctx = 1, .max_ep_rx_ctx = 1, .mr_key_size = 8, .mr_iov_limit = 1, .max_err_data = XNIC_TEXT_SIZE,
};

// REQUIRE has the function that uses it return a hint that cannot be met, as text for the log.
#define REQUIRE(condition) \
	if (!(condition))  \
	return #condition
#define AT_MOST(offer, field) REQUIRE(hint->field <= offer.field)

static const char *check_tx(const struct fi_tx_attr *hint)
{
	REQUIRE(!(hint->caps & ~CAPS));
	REQUIRE(!(hint->op_flags & ~XNIC_SEND_FLAGS));
	REQUIRE(!(hint->msg_order & ~ORDERS) && !hint->comp_order);
	AT_MOST(tx_offer, inject_size);
	AT_MOST(tx_offer, size);
	AT_MOST(tx_offer, iov_limit);
	AT_MOST(tx_offer, rma_iov_limit);
	return NULL;
}

static const char *check_rx(const struct fi_rx_attr *hint)
{
	REQUIRE(!(hint->caps & ~CAPS));
	REQUIRE(!(hint->op_flags & ~XNIC_RECV_FLAGS));
	REQUIRE(!(hint->msg_order & ~ORDERS) && !hint->comp_order);
	AT_MOST(rx_offer, size);
	AT_MOST(rx_offer, iov_limit);
	return NULL;
}

static const char *check_ep(const struct fi_ep_attr *hint)
{
	REQUIRE(hint->type == FI_EP_UNSPEC || hint->type == FI_EP_RDM);
	REQUIRE(!hint->protocol || hint->protocol == ep_offer.protocol);
	REQUIRE(!hint->auth_key_size || hint->auth_key_size == XNIC_KEY_SIZE);
	AT_MOST(ep_offer, max_msg_size);
	AT_MOST(ep_offer, max_order_raw_size);
	AT_MOST(ep_offer, max_order_war_size);
	AT_MOST(ep_offer, max_order_waw_size);
	AT_MOST(ep_offer, tx_ctx_cnt);
	AT_MOST(ep_offer, rx_ctx_cnt);
	return NULL;
}

static const char *check_domain(const struct fi_domain_attr *hint)
{
	REQUIRE(!(hint->caps & ~COMM_CAPS));
	REQUIRE(!hint->auth_key_size || hint->auth_key_size == XNIC_KEY_SIZE);
	AT_MOST(domain_offer, cq_data_size);
	AT_MOST(domain_offer, mr_iov_limit);
	AT_MOST(domain_offer, max_ep_tx_ctx);
	AT_MOST(domain_offer, max_ep_rx_ctx);
	AT_MOST(domain_offer, max_ep_stx_ctx);
	AT_MOST(domain_offer, max_ep_srx_ctx);
	return NULL;
}

// Such a program would name remote memory by its address, and not by an offset.
static bool needs_basic_regions(const struct fi_info *hints)
{
	return hints->domain_attr && hints->domain_attr->mr_mode == FI_MR_BASIC;
}

static const char *check(const struct fi_info *hints)
{
	REQUIRE(!(hints->caps & ONE_SIDED && needs_basic_regions(hints)));
	REQUIRE(!(hints->caps & ~CAPS));
	REQUIRE(hints->addr_format <= FI_SOCKADDR_IN6);
	REQUIRE(!hints->fabric_attr || !hints->fabric_attr->name || !strcmp(hints->fabric_attr->name, xnic_provider.name));
	const char *unmet = hints->ep_attr ? check_ep(hints->ep_attr) : NULL;
	unmet = !unmet && hints->tx_attr ? check_tx(hints->tx_attr) : unmet;
	unmet = !unmet && hints->rx_attr ? check_rx(hints->rx_attr) : unmet;
	return !unmet && hints->domain_attr ? check_domain(hints->domain_attr) : unmet;
}

// Those that change what calls mean, or cost time, are given only to a program that asks.
static uint64_t granted_caps(uint64_t asked)
{
	// MPICH takes whatever it gets without hints. It would mix atomics with updates that the target
	// rank makes itself, and lose some of them, since the endpoint applies atomics at any time.
	if (!asked)
		return (TX_CAPS | RX_CAPS | COMM_CAPS) & ~FI_ATOMIC;
	if (asked & ONE_SIDED && !(asked & ACCESSES))
		asked |= ACCESSES;
	if (asked & ONE_SIDED && !(asked & KINDS))
		return asked | COMM_CAPS;
	return asked | (asked & KINDS ? 0 : KINDS) | (asked & DIRECTIONS ? 0 : DIRECTIONS) | FI_MULTI_RECV | COMM_CAPS;
}

// A hint of the size up to which data is ordered asks for that order too.
static uint64_t granted_orders(const struct fi_info *hints)
{
	uint64_t orders = USUAL_ORDERS;
	if (hints->tx_attr)
		orders |= hints->tx_attr->msg_order;
	if (hints->rx_attr)
		orders |= hints->rx_attr->msg_order;
	if (hints->ep_attr) {
		orders |= hints->ep_attr->max_order_raw_size ? FI_ORDER_RAW : 0;
		orders |= hints->ep_attr->max_order_war_size ? FI_ORDER_WAR : 0;
		orders |= hints->ep_attr->max_order_waw_size ? FI_ORDER_WAW : 0;
	}
	return orders;
}

// MPICH injects whatever fits, even above the eager threshold that a user has given it. Its
// receiver then expects a rendezvous, and truncates the message.
static size_t inject_size(const struct fi_info *hints)
{
	const char *text = getenv("MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD") ?: getenv("MPICH_CH4_OFI_EAGER_THRESHOLD");
	long threshold = text ? strtol(text, NULL, 0) : 0;
	size_t size = threshold > 0 && threshold < XNIC_INJECT_SIZE ? threshold : XNIC_INJECT_SIZE;
	size_t wanted = hints->tx_attr ? hints->tx_attr->inject_size : 0;
	return size > wanted ? size : wanted;
}

static void *duplicate(const void *from, size_t size)
{
	void *to = malloc(size);
	return to ? memcpy(to, from, size) : NULL;
}

static void take_key(uint8_t **key, size_t *size, const uint8_t *hinted, size_t hinted_size)
{
	*size = hinted_size;
	*key = hinted && hinted_size ? duplicate(hinted, hinted_size) : NULL;
}

// adopt takes over the choices that are the program's to make.
static void adopt(struct fi_info *info, const struct fi_info *hints)
{
	if (hints->tx_attr)
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
	if (hints->rx_attr)
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
	if (hints->ep_attr) {
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format ?: ep_offer.mem_tag_format;
		take_key(&info->ep_attr->auth_key, &info->ep_attr->auth_key_size, hints->ep_attr->auth_key, hints->ep_attr->auth_key_size);
	}
	const struct fi_domain_attr *hint = hints->domain_attr;
	struct fi_domain_attr *domain = info->domain_attr;
	if (!hint)
		return;
	domain->threading = hint->threading ?: domain->threading;
	domain->control_progress = hint->control_progress ?: domain->control_progress;
	domain->data_progress = hint->data_progress ?: domain->data_progress;
	domain->resource_mgmt = hint->resource_mgmt ?: domain->resource_mgmt;
	domain->av_type = hint->av_type ?: domain->av_type;
	if (hint->mr_mode == FI_MR_BASIC || hint->mr_mode == FI_MR_SCALABLE)
		domain->mr_mode = hint->mr_mode;
	take_key(&domain->auth_key, &domain->auth_key_size, hint->auth_key, hint->auth_key_size);
}

// find_addresses reads both ends from the arguments. An end that they omit gets AF_UNSPEC.
static bool find_addresses(const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
			   union xnic_sockaddr *source, union xnic_sockaddr *destination)
{
	int family = hints->addr_format == FI_SOCKADDR_IN ? AF_INET : hints->addr_format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
	*source = *destination = (union xnic_sockaddr){ .v6 = { 0 } };
	if ((hints->src_addr && !xnic_read_sockaddr(hints->src_addr, hints->src_addrlen, family, source)) ||
	    (hints->dest_addr && !xnic_read_sockaddr(hints->dest_addr, hints->dest_addrlen, family, destination)) ||
	    ((node || service) && !xnic_resolve(node, service, family, flags & FI_NUMERICHOST, flags & FI_SOURCE ? source : destination)))
		return false;
	if (flags & FI_SOURCE && !node && service) // only the port is given
		*source = (union xnic_sockaddr){ .v6 = { .sin6_port = source->v4.sin_port } };
	source->any.sa_family = source->any.sa_family ?: destination->any.sa_family ?: family;
	return !destination->any.sa_family || destination->any.sa_family == source->any.sa_family;
}

static bool set_addresses(struct fi_info *info, const union xnic_sockaddr *source, const union xnic_sockaddr *destination)
{
	size_t size = xnic_sockaddr_size(source->any.sa_family);
	info->addr_format = source->any.sa_family == AF_INET6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
	info->src_addr = duplicate(source, info->src_addrlen = size);
	if (destination)
		info->dest_addr = duplicate(destination, info->dest_addrlen = size);
	return info->src_addr && (!destination || info->dest_addr);
}

int xnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **out)
{
	hints = hints ?: &(struct fi_info){ 0 };
	const char *unmet = check(hints);
	if (unmet) {
		FI_INFO(&xnic_provider, FI_LOG_CORE, "the hints do not meet: %s\n", unmet);
		return -FI_ENODATA;
	}
	char interface[IF_NAMESIZE];
	union xnic_sockaddr source, far;
	if (!find_addresses(node, service, flags, hints, &source, &far))
		return -FI_ENODATA;
	const union xnic_sockaddr *destination = far.any.sa_family ? &far : NULL;
	if (!xnic_choose_source(&source, destination, hints->domain_attr ? hints->domain_attr->name : NULL, interface))
		return -FI_ENODATA;

	struct fi_info *info = fi_allocinfo(); // of the size that the running library knows
	if (!info)
		return -FI_ENOMEM;
	*info->tx_attr = tx_offer, *info->rx_attr = rx_offer, *info->ep_attr = ep_offer, *info->domain_attr = domain_offer;
	info->caps = granted_caps(hints->caps) & ~(needs_basic_regions(hints) ? FI_RMA | ACCESSES : 0);
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	info->tx_attr->inject_size = inject_size(hints);
	info->tx_attr->msg_order = granted_orders(hints);
	info->rx_attr->msg_order = info->tx_attr->msg_order;
	info->domain_attr->mr_mode = FI_VERSION_LT(version, FI_VERSION(1, 5)) ? FI_MR_SCALABLE : 0;
	adopt(info, hints);
	if (!(info->tx_attr->op_flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)))
		info->tx_attr->op_flags |= FI_INJECT_COMPLETE; // what a completion then means
	info->domain_attr->name = strdup(interface);
	info->fabric_attr->name = strdup(xnic_provider.name);
	if (!set_addresses(info, &source, destination) || !info->domain_attr->name || !info->fabric_attr->name) {
		fi_freeinfo(info);
		return -FI_ENOMEM;
	}
	*out = info;
	return 0;
}

//go:build dpdk

// Makes the pool of a port's mbufs.
#include "dpdk.h"

#include <rte_ethdev.h>

// The cache may grow to half as much again, and by one more burst.
#define CACHE 256
#define CACHED (CACHE * 3 / 2 + XNIC_BURST)

// A term for each holder of mbufs. The AF_XDP driver fills a ring of twice the size asked for.
#define MBUFS (2 * XNIC_RX_RING + XNIC_TX_RING + XNIC_KEPT + 3 * XNIC_BURST + CACHED + /* its completions */ 1024)

static void free_zone(struct rte_mempool_memhdr *unused, void *zone)
{
	rte_memzone_free(zone);
}

// paged_pool gives each mbuf a page. The AF_XDP driver takes a pool to have no gaps, and loses
// the frames beyond that size; the kernel refuses a frame that crosses pages.
static struct rte_mempool *paged_pool(const char *name)
{
	const size_t page = 4096;
	struct rte_mempool_objsz parts;
	rte_mempool_calc_obj_size(RTE_CACHE_LINE_SIZE, RTE_MEMPOOL_F_NO_SPREAD, &parts);
	struct rte_mempool *pool = rte_mempool_create_empty(name, MBUFS, page - parts.header_size - parts.trailer_size, CACHE,
							    sizeof(struct rte_pktmbuf_pool_private), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_SPREAD);
	const struct rte_memzone *zone = rte_memzone_reserve_aligned(name, MBUFS * page, SOCKET_ID_ANY, 0, page);
	if (!pool || !zone || rte_mempool_set_ops_byname(pool, "ring_mp_mc", NULL) ||
	    rte_mempool_populate_iova(pool, zone->addr, RTE_BAD_IOVA, MBUFS * page, free_zone, (void *)zone) <= 0) {
		rte_mempool_free(pool);
		rte_memzone_free(zone);
		return NULL;
	}
	rte_pktmbuf_pool_init(pool, NULL);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

int xnic_make_pool(struct xnic_port *port, const char *driver)
{
	static unsigned pools;
	char name[RTE_MEMPOOL_NAMESIZE];
	snprintf(name, sizeof(name), "xnic%u", pools++);
	if (!strcmp(driver, "net_af_xdp"))
		return (port->pool = paged_pool(name)) ? 0 : -ENOMEM;
	// Drivers round a buffer down to whole KiB.
	unsigned room = RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(port->mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 8, 1024);
	room = RTE_MAX(room, (unsigned)RTE_MBUF_DEFAULT_BUF_SIZE); // some want that much whatever the MTU
	port->pool = rte_pktmbuf_pool_create(name, MBUFS, CACHE, 0, room, rte_eth_dev_socket_id(port->id)) ?:
			     rte_pktmbuf_pool_create(name, MBUFS, CACHE, 0, room, SOCKET_ID_ANY);
	return port->pool ? 0 : -ENOMEM;
}

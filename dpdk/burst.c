//go:build dpdk

// The data path: one call for each burst.
#include "dpdk.h"

#include <rte_ethdev.h>
#include <rte_ip.h>

#define MBUFS(array) ((struct rte_mbuf **)(array))

_Static_assert(RTE_MAX_ETHPORTS < RTE_MAX_LCORE, "each port needs an lcore id");

// as_lcore lends the thread the port's own lcore id, by which DPDK finds the pool's cache.
// Goroutines change threads, but only one at a time uses a port. Without the cache, a driver
// would pay an atomic instruction for each mbuf, and get the one that has been unused longest.
static int as_lcore(int (*work)(void *), struct xnic_port *port)
{
	RTE_PER_LCORE(_lcore_id) = 1 + port->id; // EAL's main thread had 0.
	int result = xnic_guarded(work, port);
	RTE_PER_LCORE(_lcore_id) = LCORE_ID_ANY;
	return result;
}

static bool is_damaged(const struct rte_mbuf *m)
{
	return m->nb_segs > 1 || (m->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

static int receive(void *argument)
{
	struct xnic_port *port = argument;
	if (port->received + port->returned > 0) {
		rte_pktmbuf_free_bulk(MBUFS(port->rx_mbufs), port->received);
		rte_pktmbuf_free_bulk(MBUFS(port->returned_mbufs), port->returned);
		port->received = port->returned = 0;
	}
	uint16_t n = rte_eth_rx_burst(port->id, 0, MBUFS(port->rx_mbufs), XNIC_BURST);
	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *m = MBUFS(port->rx_mbufs)[i];
		port->rx_data[i] = rte_pktmbuf_mtod(m, uint8_t *);
		port->rx_len[i] = is_damaged(m) ? 0 : m->data_len;
		port->damaged += is_damaged(m);
	}
	port->received = n;
	return 0;
}

void xnic_receive(uintptr_t address)
{
	struct xnic_port *port = (struct xnic_port *)address;
	if (as_lcore(receive, port))
		port->received = port->returned = 0;
}

static void describe(struct rte_mbuf *m, uint16_t len, bool offload)
{
	m->pkt_len = m->data_len = len;
	if (!offload)
		return;
	bool ipv6 = rte_pktmbuf_mtod(m, struct rte_ether_hdr *)->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV6);
	m->l2_len = RTE_ETHER_HDR_LEN;
	m->l3_len = ipv6 ? sizeof(struct rte_ipv6_hdr) : sizeof(struct rte_ipv4_hdr);
	m->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM | (ipv6 ? RTE_MBUF_F_TX_IPV6 : RTE_MBUF_F_TX_IPV4);
}

#define SHIFT(array, by, count) memmove(array, array + by, (count) * sizeof(*array))

static int flush(void *argument)
{
	struct xnic_port *port = argument;
	struct rte_mbuf **mbufs = MBUFS(port->tx_mbufs);
	for (uint32_t i = 0; i < port->queued; i++)
		describe(mbufs[i], port->tx_len[i], port->tx_offload[i]);
	uint16_t sent = port->queued ? rte_eth_tx_burst(port->id, 0, mbufs, port->queued) : 0;
	port->queued -= sent;
	port->spare -= sent;
	SHIFT(port->tx_mbufs, sent, port->spare);
	SHIFT(port->tx_data, sent, port->spare);
	SHIFT(port->tx_len, sent, port->queued);
	SHIFT(port->tx_offload, sent, port->queued);
	if (port->spare < XNIC_BURST && !rte_pktmbuf_alloc_bulk(port->pool, mbufs + port->spare, XNIC_BURST - port->spare))
		for (; port->spare < XNIC_BURST; port->spare++)
			port->tx_data[port->spare] = rte_pktmbuf_mtod(mbufs[port->spare], uint8_t *);
	return 0;
}

void xnic_flush(uintptr_t address)
{
	struct xnic_port *port = (struct xnic_port *)address;
	if (as_lcore(flush, port))
		port->queued = port->spare = 0;
}

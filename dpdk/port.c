//go:build dpdk

// Sets a port up with one queue each way, and takes it down.
#include "dpdk.h"

#include <net/if.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_MTU 9000
// Copper at 10 Gbit/s takes several seconds to negotiate.
#define LINK_TRIES 1000
#define LINK_GAP_US 10000
#define OWN_NETNS "/proc/thread-self/ns/net"

// look_up takes the device's first port. Some drivers, such as mana, name that in their own way.
static bool look_up(struct xnic_port *port)
{
	struct rte_eth_dev_info info;
	RTE_ETH_FOREACH_DEV(port->id)
		if (!rte_eth_dev_info_get(port->id, &info) && info.device && !strcmp(rte_dev_name(info.device), port->name))
			return true;
	return false;
}

static int find(struct xnic_port *port)
{
	port->exists = look_up(port) || (!rte_dev_probe(port->devargs) && look_up(port));
	return port->exists ? 0 : -ENODEV;
}

// follow_kernel takes over the settings of the interface behind a virtual port. Its driver
// does not report the MTU, and would turn promiscuous mode off.
static void follow_kernel(struct xnic_port *port, unsigned index)
{
	struct ifreq request;
	if (!if_indextoname(index, request.ifr_name))
		return;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (!ioctl(fd, SIOCGIFMTU, &request))
		port->mtu = RTE_MIN(port->mtu, request.ifr_mtu);
	if (!ioctl(fd, SIOCGIFFLAGS, &request) && request.ifr_flags & IFF_PROMISC)
		rte_eth_promiscuous_enable(port->id);
	close(fd);
}

// await_link keeps the first frames from being lost. A link that stays down is no error, as on the other devices.
static void await_link(struct xnic_port *port, const char *driver)
{
	if (!strcmp(driver, "net_memif") || !strcmp(driver, "net_vhost")) // Their link is up only once a peer has come.
		return;
	struct rte_eth_link link;
	for (int tries = 0; tries < LINK_TRIES; tries++) {
		if (rte_eth_link_get_nowait(port->id, &link) || link.link_status == RTE_ETH_LINK_UP)
			return;
		usleep(LINK_GAP_US);
	}
}

static int open_port(void *argument)
{
	struct xnic_port *port = argument;
	struct rte_eth_dev_info info;
	xnic_tended = &port->xsk;
	int result = find(port) ?: rte_eth_dev_info_get(port->id, &info);
	if (result)
		return result;
	port->device = info.device;
	rte_eth_dev_get_mtu(port->id, &port->mtu);
	port->mtu = RTE_MIN(port->mtu ?: RTE_ETHER_MTU, MAX_MTU);
	follow_kernel(port, info.if_index);
	port->offload = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	struct rte_eth_conf config = {
		.rxmode = { .mtu = port->mtu, .offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM },
		.txmode = { .offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM },
	};
	uint16_t tx_ring = XNIC_TX_RING;
	port->rx_ring = XNIC_RX_RING;
	int socket = rte_eth_dev_socket_id(port->id);
	result = xnic_isolate(port, info.driver_name, info.if_index) ?: xnic_make_pool(port, info.driver_name) ?:
		 rte_eth_dev_configure(port->id, 1, 1, &config) ?:
		 rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &port->rx_ring, &tx_ring) ?:
		 rte_eth_rx_queue_setup(port->id, 0, port->rx_ring, socket, NULL, port->pool) ?:
		 rte_eth_tx_queue_setup(port->id, 0, tx_ring, socket, NULL) ?: rte_eth_dev_start(port->id) ?:
		 rte_eth_macaddr_get(port->id, (struct rte_ether_addr *)port->mac);
	if (result)
		return result;
	if (port->shared_with)
		result = xnic_steer(port);
	else // for neighbour discovery; a port that cannot filter passes it anyway
		rte_eth_allmulticast_enable(port->id);
	if (!result)
		await_link(port, info.driver_name);
	return result;
}

int xnic_open(struct xnic_port *port)
{
	int result = xnic_aside(open_port, port);
	return result ? port->xsk.error ?: result : 0;
}

// A driver names its interface by index, which in another namespace is somebody else's.
static int return_to(int netns)
{
	struct stat here, there;
	if (!stat(OWN_NETNS, &here) && !fstat(netns, &there) && here.st_ino == there.st_ino)
		return 0; // which takes no privilege
	return setns(netns, CLONE_NEWNET) ? -errno : 0;
}

// Removing the device lets the next xnic_open probe it afresh.
static int close_port(void *argument)
{
	struct xnic_port *port = argument;
	if (!port->exists)
		return 0;
	int result = return_to(port->netns);
	if (result)
		return result;
	xnic_tended = &port->xsk;
	xnic_reclaim(&port->xsk); // one that was never bound has its rings in the driver's memory
	rte_eth_dev_stop(port->id);
	port->exists = false;
	result = rte_eth_dev_close(port->id);
	xnic_reclaim(&port->xsk);
	return (port->device ? rte_dev_remove(port->device) : 0) ?: result;
}

int xnic_close(struct xnic_port *port)
{
	int result = xnic_aside(close_port, port);
	close(port->netns);
	return result;
}

static int free_pool(void *argument)
{
	struct xnic_port *port = argument;
	if (!port->exists) // or else it may still write there
		rte_mempool_free(port->pool);
	return 0;
}

int xnic_free(struct xnic_port *port)
{
	return xnic_guarded(free_pool, port);
}

static int release_others(void *name)
{
	uint16_t id;
	struct rte_eth_dev_info info;
	RTE_ETH_FOREACH_DEV(id) {
		if (rte_eth_dev_info_get(id, &info) || !info.device || !strcmp(rte_dev_name(info.device), name))
			continue;
		rte_eth_dev_close(id);
		rte_dev_remove(info.device);
	}
	return 0;
}

int xnic_release_others(const char *name)
{
	return xnic_aside(release_others, (void *)name);
}

int xnic_ports(void)
{
	return rte_eth_dev_count_total();
}

static int inspect(void *argument)
{
	struct xnic_port *port = argument;
	port->removed = rte_eth_dev_is_removed(port->id);
	return 0;
}

void xnic_inspect(struct xnic_port *port)
{
	xnic_guarded(inspect, port);
}

static int count(void *argument)
{
	struct xnic_port *port = argument;
	struct rte_eth_stats stats;
	if (!rte_eth_stats_get(port->id, &stats)) {
		port->send_drops = stats.oerrors;
		port->receive_drops = stats.imissed + stats.ierrors + port->damaged;
	}
	return 0;
}

void xnic_count(struct xnic_port *port)
{
	xnic_guarded(count, port);
}

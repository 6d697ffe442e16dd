//go:build dpdk

// Leaves the kernel its traffic on a port that it shares with DPDK.
//
// Such a driver, as mlx5, by default takes every frame for the interface's MAC address. In
// isolated mode it takes only what a flow rule asks for.
#include "dpdk.h"

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <string.h>

int xnic_isolate(struct xnic_port *port, const char *driver, unsigned interface)
{
	// The interface of net_tap is its own, and not a NIC of the host.
	if (!interface || !port->address_len || !strcmp(driver, "net_tap"))
		return 0;
	struct rte_flow_error error;
	int result = rte_flow_isolate(port->id, 1, &error);
	if (result == -ENOSYS) // The driver has no flow rules, like net_af_packet.
		return 0;
	if (result)
		return result;
	port->shared_with = interface;
	return port->kernel_has_address ? -EADDRINUSE : 0;
}

// The rule covers the whole address, which is the port's alone. A node manager needs all its UDP
// ports, and the ICMP errors come to it too. Closing the port removes the rule.
int xnic_steer(struct xnic_port *port)
{
	struct rte_flow_item_ipv4 ipv4 = { 0 }, ipv4_mask = { .hdr.dst_addr = UINT32_MAX };
	struct rte_flow_item_ipv6 ipv6 = { 0 }, ipv6_mask = { 0 };
	memcpy(&ipv4.hdr.dst_addr, port->address, sizeof(ipv4.hdr.dst_addr));
	memcpy(&ipv6.hdr.dst_addr, port->address, sizeof(ipv6.hdr.dst_addr));
	memset(&ipv6_mask.hdr.dst_addr, 0xff, sizeof(ipv6_mask.hdr.dst_addr));
	struct rte_flow_item pattern[] = {
		{ .type = RTE_FLOW_ITEM_TYPE_ETH },
		{ .type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ipv4, .mask = &ipv4_mask },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
	};
	if (port->address_len == sizeof(ipv6.hdr.dst_addr))
		pattern[1] = (struct rte_flow_item){ .type = RTE_FLOW_ITEM_TYPE_IPV6, .spec = &ipv6, .mask = &ipv6_mask };
	struct rte_flow_action_queue queue = { .index = 0 };
	struct rte_flow_action actions[] = {
		{ .type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue },
		{ .type = RTE_FLOW_ACTION_TYPE_END },
	};
	struct rte_flow_attr attributes = { .ingress = 1 };
	struct rte_flow_error error = { 0 };
	if (rte_flow_create(port->id, &attributes, pattern, actions, &error))
		return 0;
	rte_log(RTE_LOG_ERR, RTE_LOGTYPE_USER1, "flow rule: %s\n", error.message ?: rte_strerror(rte_errno));
	return -ENOPROTOOPT;
}

// Preloaded, this makes a virtual port behave as a card that the kernel shares and whose link is
// slow to come up. It writes the calls that it gets to the file $TRACE.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <rte_bus.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <stdlib.h>

#define REAL(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

static void trace(const char *words)
{
	FILE *file = fopen(getenv("TRACE"), "a");
	fprintf(file, "%s; ", words);
	fclose(file);
}

// An EAL that was linked with -Bsymbolic-functions calls its own probe, whatever the program defines.
int rte_eal_init(int argc, char **argv)
{
	int result = REAL(rte_eal_init)(argc, argv);
	REAL(rte_bus_probe)();
	if (rte_eth_dev_count_total())
		trace("probed");
	return result;
}

int rte_flow_isolate(uint16_t port, int set, struct rte_flow_error *error)
{
	trace(set ? "isolate" : "join");
	return 0;
}

int rte_eth_dev_start(uint16_t port)
{
	trace("start");
	return REAL(rte_eth_dev_start)(port);
}

int rte_eth_allmulticast_enable(uint16_t port)
{
	trace("allmulticast");
	return 0;
}

static void trace_destination(enum rte_flow_item_type type, const void *item)
{
	char text[INET6_ADDRSTRLEN];
	if (type == RTE_FLOW_ITEM_TYPE_IPV4)
		trace(inet_ntop(AF_INET, &((const struct rte_flow_item_ipv4 *)item)->hdr.dst_addr, text, sizeof(text)));
	if (type == RTE_FLOW_ITEM_TYPE_IPV6)
		trace(inet_ntop(AF_INET6, &((const struct rte_flow_item_ipv6 *)item)->hdr.dst_addr, text, sizeof(text)));
}

struct rte_flow *rte_flow_create(uint16_t port, const struct rte_flow_attr *attributes, const struct rte_flow_item *pattern,
				 const struct rte_flow_action *actions, struct rte_flow_error *error)
{
	static char rule;
	if (getenv("NO_RULES")) {
		error->message = "the table is full";
		return NULL;
	}
	trace_destination(pattern[1].type, pattern[1].spec);
	trace_destination(pattern[1].type, pattern[1].mask);
	return (struct rte_flow *)&rule;
}

int rte_eth_link_get_nowait(uint16_t port, struct rte_eth_link *link)
{
	static int calls;
	*link = (struct rte_eth_link){ .link_status = ++calls % 3 == 0 };
	trace(link->link_status ? "up" : "down");
	return 0;
}

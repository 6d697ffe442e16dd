// Picks the one local address that the provider offers. Given several, an MPI would
// spread its ranks over networks that may not reach each other.
#include "provider.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool share_prefix(const union xnic_sockaddr *a, const union xnic_sockaddr *b, unsigned bits)
{
	struct xnic_address x = xnic_from_sockaddr(a), y = xnic_from_sockaddr(b);
	bits += a->any.sa_family == AF_INET ? 96 : 0;
	for (unsigned i = 0; i < bits && i < 128; i++)
		if ((x.ip[i / 8] ^ y.ip[i / 8]) & (0x80 >> i % 8))
			return false;
	return a->any.sa_family == b->any.sa_family;
}

static bool is_loopback(const union xnic_sockaddr *a)
{
	return a->any.sa_family == AF_INET ? ntohl(a->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&a->v6.sin6_addr);
}

static bool is_unspecified(const union xnic_sockaddr *a)
{
	return a->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&a->v6.sin6_addr) : !a->v4.sin_addr.s_addr;
}

// route asks the kernel which address it would send from. No packet leaves.
static bool route(union xnic_sockaddr to, union xnic_sockaddr *from)
{
	socklen_t size = sizeof(*from);
	to.v4.sin_port = htons(9);
	int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool found = fd >= 0 && !connect(fd, &to.any, sizeof(to)) && !getsockname(fd, &from->any, &size);
	if (fd >= 0)
		close(fd);
	return found;
}

// route_to_any finds the address that leads to the first of a list of hosts that is this one,
// or that is another, as own says. Loopback counts as neither.
static bool route_to_any(const char *list, bool own, int family, union xnic_sockaddr *from)
{
	char *hosts = strdup(list), *rest;
	if (!hosts)
		return false;
	bool found = false;
	union xnic_sockaddr to;
	for (char *host = strtok_r(hosts, ", ", &rest); host && !found; host = strtok_r(NULL, ", ", &rest))
		found = xnic_resolve(host, NULL, family, false, &to) && route(to, from) && !is_loopback(from) &&
			share_prefix(&to, from, 128) == own;
	free(hosts);
	return found;
}

// route_out finds the address that leads to the job's other hosts. If the only other is listed
// as loopback, that is the address by which it knows this one. The last resort is the default
// route: the two addresses below are set aside for documentation, so only that leads there.
static bool route_out(int family, union xnic_sockaddr *from)
{
	char *hosts = "";
	fi_param_get_str(&xnic_provider, "toward", &hosts);
	return route_to_any(hosts, false, family, from) || route_to_any(hosts, true, family, from) ||
	       route_to_any("192.0.2.1,2001:db8::1", false, family, from);
}

// fits reports whether an interface's address is what entry names: an interface, a subnet or an address.
static bool fits(char *entry, const char *name, const union xnic_sockaddr *addr)
{
	// An alias such as eth0:1 is an address of eth0.
	size_t length = strlen(entry);
	if (!strncmp(entry, name, length) && (!name[length] || name[length] == ':'))
		return true;

	union xnic_sockaddr subnet = { .any.sa_family = addr->any.sa_family };
	bool v4 = addr->any.sa_family == AF_INET;
	unsigned long width = v4 ? 32 : 128, bits = width;
	char *slash = strchr(entry, '/');
	if (slash) {
		char *end;
		bits = strtoul(slash + 1, &end, 10);
		if (*end || end == slash + 1 || bits > width)
			return false;
		*slash = '\0';
	}
	return inet_pton(addr->any.sa_family, entry, v4 ? (void *)&subnet.v4.sin_addr : (void *)&subnet.v6.sin6_addr) == 1 &&
	       share_prefix(&subnet, addr, bits);
}

// position returns the index of the first entry of a list that an address fits, or -1.
// Every address fits a list with no entries.
static int position(const char *list, const char *name, const union xnic_sockaddr *addr)
{
	static const char separators[] = ", \t\r\n";
	int index = 0;
	for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
		char entry[INET6_ADDRSTRLEN + sizeof("/128")]; // Nothing longer names an interface or a subnet.
		size_t length = strcspn(list, separators);
		if (length < sizeof(entry)) {
			memcpy(entry, list, length);
			entry[length] = '\0';
			if (fits(entry, name, addr))
				return index;
		}
		list += length;
		index++;
	}
	return index ? -1 : 0;
}

// merit ranks an address of an interface, from 1 up, or returns 0 for one that will not do.
static int merit(const struct ifaddrs *i, const union xnic_sockaddr *addr, const union xnic_sockaddr *routed)
{
	if (!(i->ifa_flags & IFF_UP) || (addr->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&addr->v6.sin6_addr)))
		return 0;
	return 1 + (addr->any.sa_family == AF_INET) + 2 * !!(i->ifa_flags & IFF_RUNNING) +
	       4 * (!is_loopback(addr) && i->ifa_flags & IFF_RUNNING) + 8 * share_prefix(routed, addr, 128);
}

bool xnic_choose_source(union xnic_sockaddr *source, const union xnic_sockaddr *destination,
			const char *wanted, char interface[IF_NAMESIZE])
{
	int family = source->any.sa_family, best = 0, best_position = INT_MAX;
	bool given = !is_unspecified(source);
	union xnic_sockaddr routed = { .v6 = { 0 } }, addr, chosen = *source;
	if (!wanted && !given)
		wanted = getenv("XNIC_IFACE");
	if (!given && !(destination ? route(*destination, &routed) : (wanted && *wanted) || route_out(family, &routed)))
		routed.any.sa_family = AF_UNSPEC;

	struct ifaddrs *all;
	if (getifaddrs(&all))
		return false;
	for (struct ifaddrs *i = all; i; i = i->ifa_next) {
		if (!i->ifa_addr || !xnic_read_sockaddr(i->ifa_addr, xnic_sockaddr_size(i->ifa_addr->sa_family), family, &addr) ||
		    (given && !share_prefix(source, &addr, is_loopback(source) && family == AF_INET ? 8 : 128)))
			continue;
		// The order of the user's list comes before the merit of an address.
		int at = position(wanted ? wanted : "", i->ifa_name, &addr);
		int worth = merit(i, &addr, &routed);
		if (at < 0 || !worth || at > best_position || (at == best_position && worth <= best))
			continue;
		best = worth;
		best_position = at;
		chosen = given ? *source : addr;
		snprintf(interface, IF_NAMESIZE, "%s", i->ifa_name);
	}
	freeifaddrs(all);
	if (!best && wanted && wanted == getenv("XNIC_IFACE"))
		FI_WARN(&xnic_provider, FI_LOG_CORE, "XNIC_IFACE is \"%s\", and no interface that is up has such an address\n", wanted);
	chosen.v4.sin_port = source->v4.sin_port;
	*source = chosen;
	return best > 0;
}

//go:build ignore

// The steering program hands an AF_XDP socket the frames meant for it, and leaves
// all others to the kernel. It never drops one.

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_QUEUES 1024
#define MAX_FLOWS 1024

// A sender sets this bit in a datagram's first byte to have the kernel receive it.
#define VIA_KERNEL 0x20
// The more-fragments flag and the fragment offset.
#define IP_FRAGMENT 0x3fff
// Up to this length, a frame may end in padding.
#define MAX_PADDED 64

// A flow is what an endpoint receives: UDP to one address and port or, with both
// zero, all frames of one EtherType. The fields are in network byte order.
struct flow {
	__be32 addr[4]; // IPv4 is mapped into IPv6
	__be16 port;
	__be16 ether_type;
};

// An owner is the flow of a queue's socket. The kernel lets a queue have one UMEM.
struct owner {
	struct flow flow;
	__u32 max_frame;
};

// The digit in the maps' names is the version of their layout, which a process
// that is handed their descriptors can ask the kernel for. Raise it with any change.

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, struct owner);
} xnic1_owners SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u32);
} xnic1_sockets SEC(".maps");

// Frames redirected, by queue.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u64);
} xnic1_hits SEC(".maps");

// Frames that came on a queue where their flow has no socket, by flow.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, MAX_FLOWS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct flow);
	__type(value, __u64);
} xnic1_misses SEC(".maps");

static __always_inline bool checksum_ok(const struct iphdr *ip)
{
	const __u32 *word = (const __u32 *)ip;
	__u64 sum = (__u64)word[0] + word[1] + word[2] + word[3] + word[4];

	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff;
}

// parse_udp accepts a whole IPv4 datagram that has no options, is not empty,
// fills its frame of len bytes and does not ask for the kernel.
static __always_inline bool parse_udp(const struct iphdr *ip, const void *end, __u32 len, struct flow *flow)
{
	const struct udphdr *udp = (const void *)(ip + 1);
	const __u8 *payload = (const void *)(udp + 1);

	if ((const void *)(payload + 1) > end)
		return false;
	if (ip->protocol != IPPROTO_UDP || ip->version != 4 || ip->ihl != sizeof(*ip) / 4)
		return false;
	if (ip->frag_off & bpf_htons(IP_FRAGMENT) || *payload & VIA_KERNEL)
		return false;

	__u32 udp_len = bpf_ntohs(udp->len);
	__u32 used = ETH_HLEN + sizeof(*ip) + udp_len;

	if (udp_len <= sizeof(*udp) || bpf_ntohs(ip->tot_len) != sizeof(*ip) + udp_len)
		return false;
	if (used > len || (used < len && len > MAX_PADDED) || !checksum_ok(ip))
		return false;

	flow->addr[2] = bpf_htonl(0xffff);
	flow->addr[3] = ip->daddr;
	flow->port = udp->dest;
	return true;
}

static __always_inline bool same_flow(const struct flow *a, const struct flow *b)
{
	return a->port == b->port && a->ether_type == b->ether_type && a->addr[3] == b->addr[3] &&
	       a->addr[2] == b->addr[2] && a->addr[1] == b->addr[1] && a->addr[0] == b->addr[0];
}

static __always_inline void count(void *map, const void *key)
{
	__u64 *counter = bpf_map_lookup_elem(map, key);

	if (counter)
		++*counter;
}

// As xdp.frags, the program attaches whatever the MTU. It sees only the first
// buffer of a longer frame, whose IP length then gives it away.
SEC("xdp.frags")
int xnic_steer(struct xdp_md *ctx)
{
	const struct ethhdr *eth = (const void *)(long)ctx->data;
	const void *end = (const void *)(long)ctx->data_end;
	__u32 len = end - (const void *)eth;
	__u32 queue = ctx->rx_queue_index;

	if ((const void *)(eth + 1) > end)
		return XDP_PASS;

	struct flow flow = { .ether_type = eth->h_proto };

	if (flow.ether_type == bpf_htons(ETH_P_IPV6))
		return XDP_PASS;
	if (flow.ether_type == bpf_htons(ETH_P_IP) && !parse_udp((const void *)(eth + 1), end, len, &flow))
		return XDP_PASS;

	const struct owner *owner = bpf_map_lookup_elem(&xnic1_owners, &queue);

	if (owner && same_flow(&owner->flow, &flow)) {
		// Datagrams merged by GRO have consistent lengths, but exceed the MTU.
		if (len > owner->max_frame)
			return XDP_PASS;
		if (bpf_redirect_map(&xnic1_sockets, queue, XDP_PASS) == XDP_REDIRECT) {
			count(&xnic1_hits, &queue);
			return XDP_REDIRECT;
		}
	}
	count(&xnic1_misses, &flow);
	return XDP_PASS;
}

char program_license[] SEC("license") = "Apache-2.0";

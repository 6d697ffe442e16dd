//go:build ignore

// The steering program hands an AF_XDP socket the frames meant for it, and leaves
// all others to the kernel. It drops only frames that could crash the kernel.

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_QUEUES 1024
#define FLOWS_PER_QUEUE 8
// Only flows that own a queue are kept, and those that have just lost one.
#define MAX_FLOWS (2 * FLOWS_PER_QUEUE * MAX_QUEUES)

// A sender sets this bit in a datagram's first byte to have the kernel receive it.
#define VIA_KERNEL 0x20
#define DOORBELLS 512
// The more-fragments flag and the fragment offset.
#define IP_FRAGMENT 0x3fff
// Up to this length, a frame may end in padding.
#define MAX_PADDED 64
#define VLAN_ID 0x0fff
// The most that parse reads: Ethernet, a tag, IPv6, UDP and a byte of payload.
#define MAX_HEADERS (14 + 4 + 40 + 8 + 1)

struct vlan_tag {
	__be16 control;
	__be16 ether_type;
};

// A flow is what an endpoint receives: UDP to one address and port or, with both
// zero, all frames of one EtherType. The fields are in network byte order.
struct flow {
	__be32 addr[4]; // IPv4 is mapped into IPv6
	__be16 port;
	__be16 ether_type;
};

// An l2_addr tells a flow's frames from those for the same IP address elsewhere,
// which a trunk or a promiscuous port also sees.
struct l2_addr {
	__be16 mac[3]; // zero for any
	__u16 vlan;
};

// What becomes of a frame that lies in several buffers: see FragmentRule in target.go.
enum { PASS_FRAGMENTS, TAKE_FRAGMENTS, DROP_FRAGMENTS };

// An owner holds the flows of a queue's socket. The kernel lets a queue have one UMEM.
struct owner {
	struct flow flows[FLOWS_PER_QUEUE]; // with one port; spare entries repeat the first
	struct l2_addr l2;
	__u16 max_frame;
	bool zero_copy;
	__u8 fragments;
};

// A quota bounds the frames that wait for a socket. Both counts wrap. It fills a
// cache line, so that queues do not slow each other.
struct quota {
	__u32 used;
	__u32 allowed;
	__u8 padding[56];
};

// A flow's frames that came on a queue where it has no socket.
struct misses {
	struct l2_addr l2;
	__u64 by_queue[MAX_QUEUES];
};

// The digit in the maps' names is the version of their layout, which a process
// that is handed their descriptors can ask the kernel for. Raise it with any change,
// along with layoutVersion in holders.go.

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, struct owner);
} xnic5_owners SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u32);
} xnic5_sockets SEC(".maps");

// Frames redirected, by queue.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u64);
} xnic5_hits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_FLOWS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct flow);
	__type(value, struct misses);
} xnic5_misses SEC(".maps");

// Endpoints map this, and watch the word of their port for datagrams that ask for the kernel.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, DOORBELLS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, __u64);
} xnic5_bells SEC(".maps");

// Endpoints map this too, and raise their queue's quota as they read frames.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_QUEUES);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct quota);
} xnic5_quotas SEC(".maps");

// use_quota needs no atomic operation, as a driver serves a queue on one CPU at a time.
static __always_inline bool use_quota(__u32 queue)
{
	struct quota *quota = bpf_map_lookup_elem(&xnic5_quotas, &queue);

	if (!quota || (__s32)(quota->allowed - quota->used) <= 0)
		return false;
	quota->used++;
	return true;
}

static __always_inline void ring_doorbell(const struct flow *flow)
{
	__u32 index = bpf_ntohs(flow->port) % DOORBELLS;
	__u64 *doorbell = bpf_map_lookup_elem(&xnic5_bells, &index);

	if (doorbell && bpf_map_lookup_elem(&xnic5_misses, flow))
		++*doorbell; // any change will do
}

static __always_inline bool checksum_ok(const struct iphdr *ip)
{
	const __u32 *word = (const __u32 *)ip;
	__u64 sum = (__u64)word[0] + word[1] + word[2] + word[3] + word[4];

	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff;
}

// parse_udp accepts a datagram of the size that IP gave, if it is not empty, fills
// its frame and does not ask for the kernel. The frame has room bytes from udp on.
static __always_inline bool parse_udp(const struct udphdr *udp, const void *end, __u32 size, __u32 room, __u32 len, struct flow *flow)
{
	const __u8 *payload = (const void *)(udp + 1);

	if ((const void *)(payload + 1) > end)
		return false;
	flow->port = udp->dest;
	if (*payload & VIA_KERNEL) {
		ring_doorbell(flow);
		return false;
	}
	if (size <= sizeof(*udp) || size != bpf_ntohs(udp->len))
		return false;
	return size == room || (size < room && len <= MAX_PADDED);
}

// parse_ipv4 accepts UDP with no IP options that is not a fragment.
static __always_inline bool parse_ipv4(const struct iphdr *ip, const void *end, __u32 room, __u32 len, struct flow *flow)
{
	if ((const void *)(ip + 1) > end)
		return false;
	if (ip->protocol != IPPROTO_UDP || ip->version != 4 || ip->ihl != sizeof(*ip) / 4)
		return false;
	if (ip->frag_off & bpf_htons(IP_FRAGMENT) || !checksum_ok(ip))
		return false;
	flow->addr[2] = bpf_htonl(0xffff);
	flow->addr[3] = ip->daddr;
	return parse_udp((const void *)(ip + 1), end, bpf_ntohs(ip->tot_len) - sizeof(*ip), room - sizeof(*ip), len, flow);
}

// parse_ipv6 accepts UDP with no extension headers.
static __always_inline bool parse_ipv6(const struct ipv6hdr *ip, const void *end, __u32 room, __u32 len, struct flow *flow)
{
	if ((const void *)(ip + 1) > end)
		return false;
	if (ip->nexthdr != IPPROTO_UDP || ip->version != 6)
		return false;
	__builtin_memcpy(flow->addr, &ip->daddr, sizeof(flow->addr));
	return parse_udp((const void *)(ip + 1), end, bpf_ntohs(ip->payload_len), room - sizeof(*ip), len, flow);
}

// parse finds the flow of a frame of len bytes, and the Ethernet address and VLAN that it is for.
static __always_inline bool parse(const struct ethhdr *eth, const void *end, __u32 len, struct flow *flow, struct l2_addr *to)
{
	const void *next = eth + 1;
	__u32 room = len - sizeof(*eth);

	if (next > end)
		return false;
	for (int i = 0; i < 3; i++)
		to->mac[i] = ((const __be16 *)eth->h_dest)[i];
	flow->ether_type = eth->h_proto;
	if (flow->ether_type == bpf_htons(ETH_P_8021Q)) {
		const struct vlan_tag *tag = next;

		next = tag + 1;
		if (next > end)
			return false;
		room -= sizeof(*tag);
		to->vlan = bpf_ntohs(tag->control) & VLAN_ID;
		flow->ether_type = tag->ether_type;
	}
	if (flow->ether_type == bpf_htons(ETH_P_IP))
		return parse_ipv4(next, end, room, len, flow);
	if (flow->ether_type == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(next, end, room, len, flow);
	return true;
}

static __always_inline bool same_flow(const struct flow *a, const struct flow *b)
{
	return a->port == b->port && a->ether_type == b->ether_type && a->addr[3] == b->addr[3] &&
	       a->addr[2] == b->addr[2] && a->addr[1] == b->addr[1] && a->addr[0] == b->addr[0];
}

static __always_inline bool owns(const struct owner *owner, const struct flow *flow)
{
	if (flow->port != owner->flows[0].port) // so other traffic pays for one comparison
		return false;
	for (int i = 0; i < FLOWS_PER_QUEUE; i++)
		if (same_flow(&owner->flows[i], flow))
			return true;
	return false;
}

// A frame with no tag may be of any VLAN, since most cards strip the tag.
static __always_inline bool reaches(const struct l2_addr *to, const struct l2_addr *ours)
{
	if (to->vlan && to->vlan != ours->vlan)
		return false;
	return (to->mac[0] == ours->mac[0] && to->mac[1] == ours->mac[1] && to->mac[2] == ours->mac[2]) ||
	       !(ours->mac[0] | ours->mac[1] | ours->mac[2]);
}

// parse_fragments is parse for a frame in several buffers. The first may even be
// empty, as it is for every frame on mlx5 with a jumbo MTU.
static __always_inline bool parse_fragments(struct xdp_md *ctx, __u32 len, struct flow *flow, struct l2_addr *to)
{
	// The verifier wants aligned reads of the stack, so IP starts on a word.
	struct {
		__u16 padding;
		__u8 bytes[MAX_HEADERS];
	} __attribute__((aligned(8))) copy = {};
	__u64 size = len;

	barrier_var(size); // or the compiler checks one register and passes another
	if (size > MAX_HEADERS)
		size = MAX_HEADERS;
	if (size < ETH_HLEN || bpf_xdp_load_bytes(ctx, 0, copy.bytes, size))
		return false;
	return parse((const void *)copy.bytes, copy.bytes + size, len, flow, to);
}

// As xdp.frags, the program attaches whatever the MTU.
SEC("xdp.frags")
int xnic_steer(struct xdp_md *ctx)
{
	const void *start = (const void *)(long)ctx->data;
	const void *end = (const void *)(long)ctx->data_end;
	__u32 len = bpf_xdp_get_buff_len(ctx);
	bool fragmented = len != (__u32)(end - start);
	__u32 queue = ctx->rx_queue_index;
	struct flow flow = {};
	struct l2_addr to = {};
	const struct owner *owner = bpf_map_lookup_elem(&xnic5_owners, &queue);

	if (!owner)
		return XDP_PASS;
	// A killed process leaves its owner behind, so the socket is looked up too.
	if (fragmented && owner->fragments == DROP_FRAGMENTS && bpf_map_lookup_elem(&xnic5_sockets, &queue))
		return XDP_DROP;
	if (fragmented ? !parse_fragments(ctx, len, &flow, &to) : !parse(start, end, len, &flow, &to))
		return XDP_PASS;
	if (owns(owner, &flow)) {
		// Datagrams merged by GRO have consistent lengths, but exceed the MTU.
		if (len > owner->max_frame || !reaches(&to, &owner->l2))
			return XDP_PASS;
		if (fragmented && owner->fragments != TAKE_FRAGMENTS)
			return XDP_PASS;
		if (owner->zero_copy && !use_quota(queue))
			return XDP_PASS;
		if (bpf_redirect_map(&xnic5_sockets, queue, XDP_PASS) == XDP_REDIRECT) {
			__u64 *hits = bpf_map_lookup_elem(&xnic5_hits, &queue);

			if (hits)
				++*hits;
			return XDP_REDIRECT;
		}
	}

	struct misses *misses = bpf_map_lookup_elem(&xnic5_misses, &flow);

	// The queue has an owner's slot, so the remainder only shows the verifier its range.
	if (misses && reaches(&to, &misses->l2))
		__sync_fetch_and_add(&misses->by_queue[queue % MAX_QUEUES], 1);
	return XDP_PASS;
}

char program_license[] SEC("license") = "Apache-2.0";

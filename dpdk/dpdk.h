// What the Go half of the package shares with the C half.
#include <stdbool.h>
#include <stdint.h>

#define XNIC_BURST 64
#define XNIC_KEPT 1024 // the most frames that may be kept at a time
#define XNIC_RX_RING 2048
#define XNIC_TX_RING 1024
#define XNIC_LOG_SIZE 1024

// The socket of a port on net_af_xdp.
struct xnic_xsk {
	void *driver, *umem;
	int fd, error;
	uint64_t inode;
};

// Go reads and writes this in place, so that one call moves a burst.
struct xnic_port {
	// The frames of the last xnic_receive. Go zeroes the mbuf of one that it keeps.
	uint32_t received;
	uintptr_t rx_mbufs[XNIC_BURST];
	uint8_t *rx_data[XNIC_BURST];
	uint16_t rx_len[XNIC_BURST];
	// Kept ones, which the next frees.
	uint32_t returned;
	uintptr_t returned_mbufs[XNIC_KEPT + XNIC_BURST];

	// Of the mbufs for sending, the first `queued` are filled, and the first `spare` exist.
	uint32_t queued, spare;
	uintptr_t tx_mbufs[XNIC_BURST];
	uint8_t *tx_data[XNIC_BURST];
	uint16_t tx_len[XNIC_BURST];
	bool tx_offload[XNIC_BURST];

	// The port's IP address, whose length is 4, 16, or 0 if it has none.
	uint8_t address[16], address_len;
	bool kernel_has_address;
	unsigned shared_with; // the kernel's interface, if the port is isolated from it

	uint16_t id, mtu, rx_ring;
	uint8_t mac[6];
	bool offload, exists, removed;
	uint64_t damaged, send_drops, receive_drops;
	int netns; // in which it was opened
	struct xnic_xsk xsk;
	void *pool, *device;
	const char *name, *devargs;
};

// These return zero or a negated errno, and leave DPDK's own words in the log.
int xnic_start(char **argv);
int xnic_open(struct xnic_port *port);
int xnic_close(struct xnic_port *port);
int xnic_free(struct xnic_port *port);
void xnic_take_log(char text[XNIC_LOG_SIZE]);

// These take the port as a number, since cgo would check a pointer at every poll.
void xnic_receive(uintptr_t address);
void xnic_flush(uintptr_t address);

void xnic_inspect(struct xnic_port *port);
void xnic_count(struct xnic_port *port);

// xnic_release_others gives back every port but the named one.
int xnic_release_others(const char *name);

// xnic_ports returns how many ports DPDK has probed.
int xnic_ports(void);

// xnic_given_up reports whether DPDK has tried to end the process. It is not called after that.
bool xnic_given_up(void);

// For the C half only: these call work, which DPDK may leave by giving up.
int xnic_guarded(int (*work)(void *), void *argument);
int xnic_aside(int (*work)(void *), void *argument);

int xnic_make_pool(struct xnic_port *port, const char *driver);

// xnic_isolate comes before the port is configured, and xnic_steer after an isolated one has started.
int xnic_isolate(struct xnic_port *port, const char *driver, unsigned interface);
int xnic_steer(struct xnic_port *port);

// xnic_tended is that of the port which this thread opens or closes.
extern __thread struct xnic_xsk *xnic_tended;
// xnic_reclaim closes the socket, if the driver has let go of it and left it open.
void xnic_reclaim(struct xnic_xsk *xsk);

// What the C front of the provider and its Go engine say to each other.
#ifndef XNIC_ENGINE_H
#define XNIC_ENGINE_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <sys/uio.h>

// The default eager limit. MPICH asks for a confirmation of every send that it cannot inject.
#define XNIC_INJECT_SIZE 32768
#define XNIC_IOV_LIMIT 8
#define XNIC_QUEUE_SIZE 1000000 // below the endpoint's own limit on sends
#define XNIC_KEY_SIZE 32
#define XNIC_TEXT_SIZE 512
#define XNIC_THREAD_SIGNAL SIGSTKFLT // which Linux never sends: see engine/threads.c

// A handle names an object of the engine, since C may keep no Go pointer.
typedef uintptr_t xnic_handle;

// An address of either family. The port is in the host's byte order.
struct xnic_address {
	uint8_t ip[16]; // IPv4 is mapped into IPv6
	uint16_t port;
};

// Every form of send and receive comes down to this.
struct xnic_transfer {
	const struct iovec *iov;
	size_t count;
	fi_addr_t addr;
	uint64_t tag, ignore, data;
	// Those of the call, with FI_MSG or FI_TAGGED. FI_COMPLETION is set if success is to be reported.
	uint64_t flags;
	uintptr_t context;
};

// Every form of atomic operation comes down to this. The three lists of pieces count elements.
struct xnic_atomic {
	const struct fi_ioc *operands, *compares, *results;
	size_t operand_count, compare_count, result_count;
	uint64_t key, offset;
	size_t room; // in elements, at the target
	enum fi_datatype type;
	enum fi_op op;
	uint64_t form; // 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC
};

// Why something failed, for people.
struct xnic_text {
	char bytes[XNIC_TEXT_SIZE];
};

#endif

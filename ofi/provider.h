// The C front of the provider. It answers fi_getinfo by itself, holds libfabric's
// objects and tables, and passes all else to the engine.
#ifndef XNIC_PROVIDER_H
#define XNIC_PROVIDER_H

#include <net/if.h>
#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "libxnic-engine.h" // written by cgo

#define XNIC_SEND_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define XNIC_RECV_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

extern struct fi_provider xnic_provider;

// A doorbell is what a thread sleeps on while a queue or a counter has no events.
struct xnic_doorbell {
	enum fi_wait_obj kind;
	xnic_handle handle; // of the engine's object that rings it, if there is one
	atomic_int events;    // that the front knows of: events, or a signal
	atomic_int fd;      // an eventfd, or -1 until one is needed
};

// Each object starts with its fid, so that a pointer to one is a pointer to the other.

struct xnic_fabric {
	struct fid_fabric fid;
	atomic_int children;
};

struct xnic_domain {
	struct fid_domain fid;
	struct xnic_fabric *fabric;
	xnic_handle handle;
	int family;
	bool keyed;
	uint8_t key[XNIC_KEY_SIZE];
};

struct xnic_av {
	struct fid_av fid;
	xnic_handle handle;
	int family;
	bool asynchronous;
	struct fid_eq *eq;
};

struct xnic_cq {
	struct fid_cq fid;
	xnic_handle handle;
	uint32_t api_version;
	size_t entry_size;
	struct xnic_doorbell doorbell;
	struct xnic_text cause; // of the last error that was read
};

struct xnic_counter {
	struct fid_cntr fid;
	xnic_handle handle;
	struct xnic_doorbell doorbell;
};

// A direction is the sending or the receiving half of an endpoint.
struct xnic_direction {
	uint64_t defaults; // the flags of calls that take none
	uint64_t always;   // FI_COMPLETION, unless completions are selective
};

struct xnic_endpoint {
	struct fid_ep fid;
	xnic_handle handle;
	struct xnic_direction tx, rx;
	struct xnic_address addr;
	size_t min_multi_recv;
	int family;
	bool open, enabled, keyed;
	uint8_t key[XNIC_KEY_SIZE];
};

int xnic_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info);
int xnic_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);
int xnic_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context);
int xnic_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq, void *context);
int xnic_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context);
int xnic_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context);
int xnic_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr, void *context);
int xnic_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context);

extern struct fi_ops_msg xnic_msg_ops;
extern struct fi_ops_tagged xnic_tagged_ops;
extern struct fi_ops_rma xnic_rma_ops;
extern struct fi_ops_mr xnic_mr_ops;
extern struct fi_ops_atomic xnic_atomic_ops;
extern struct fi_ops_collective xnic_no_collectives;

// atomic.c

int xnic_query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr, uint64_t flags);

// unsupported.c

// NOSYS fills a slot of any type. It returns -FI_ENOSYS, whatever its arguments.
ssize_t xnic_unsupported(void);
#define NOSYS ((void *)xnic_unsupported)
#define FID_OPS(closer, binder, controller) \
	{ sizeof(struct fi_ops), closer, binder, controller, NOSYS, NOSYS, NOSYS }

// eq.c

int xnic_eq_fail(struct fid_eq *eq, const struct fi_eq_err_entry *entry);
struct xnic_doorbell *xnic_eq_doorbell(struct fid *eq);
// A queue cannot be closed while it has users.
void xnic_eq_use(struct fid_eq *eq, int change);

// address.c

union xnic_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

size_t xnic_sockaddr_size(int family);
// These return false for an address that is not of the family, for which AF_UNSPEC means either.
bool xnic_read_sockaddr(const void *addr, size_t size, int family, union xnic_sockaddr *out);
// The node may be a whole address in the form of fi_av_straddr, with no service.
bool xnic_resolve(const char *node, const char *service, int family, bool numeric, union xnic_sockaddr *out);
struct xnic_address xnic_from_sockaddr(const union xnic_sockaddr *addr);
// It writes as much as fits in *size, and sets that to the whole size.
void xnic_write_sockaddr(const struct xnic_address *addr, int family, void *out, size_t *size);

// network.c

// It completes an address, which may be unspecified, and names the interface that has it.
bool xnic_choose_source(union xnic_sockaddr *source, const union xnic_sockaddr *destination,
			const char *wanted, char interface[IF_NAMESIZE]);

// wait.c

struct xnic_wait {
	int64_t start, limit; // in nanoseconds; the limit is negative for none
};

bool xnic_wait_object_known(enum fi_wait_obj object);
struct xnic_doorbell xnic_doorbell_new(enum fi_wait_obj kind, xnic_handle handle);
void xnic_doorbell_ring(struct xnic_doorbell *doorbell);
// It closes a queue or counter as xnic_close does, and then its doorbell.
int xnic_close_with_doorbell(struct fid *fid, const struct xnic_doorbell *doorbell);
int xnic_wait_control(struct fid *fid, int command, void *argument);
int xnic_try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
struct xnic_wait xnic_wait_start(int milliseconds);
// It lets time pass between two polls, and returns 0, -FI_ETIMEDOUT, -FI_EINTR or another error.
int xnic_wait_pause(const struct xnic_wait *wait, struct xnic_doorbell *doorbell);
// It tells whether a poll found anything. After many that have not, it yields the core.
void xnic_polled(bool found);
int64_t xnic_now(void); // in nanoseconds

// deadlock.c

// A thread calls it now and then while its polls find nothing, and zeroes idle_since when one finds something.
void xnic_watch_for_deadlock(int64_t *idle_since);

// reply.c

void xnic_expect_reply(void);
// It calls poll once or, if a reply is likely soon, for as long as that returns -FI_EAGAIN.
ssize_t xnic_poll_for_reply(ssize_t (*poll)(void *), void *argument);

// runtime.c

#define ENGINE_CALLS(X)                                                                        \
	X(xnicReady) X(xnicLeave) X(xnicClose) X(xnicOpenDomain) X(xnicOpenVector) X(xnicInsert) \
	X(xnicRemove) X(xnicLookUp) X(xnicOpenQueue) X(xnicRead) X(xnicReadError)              \
	X(xnicOpenCounter) X(xnicCount) X(xnicAdjust) X(xnicNewEndpoint) X(xnicBind)           \
	X(xnicOpenEndpoint) X(xnicEnable) X(xnicReport) X(xnicSend) X(xnicReceive) X(xnicCancel) \
	X(xnicKeepPolling) X(xnicArm) X(xnicRegister) X(xnicAccess) X(xnicAtomic) X(xnicAtomicLimits) \
	X(xnicDiagnose)

#define ENGINE_SLOT(name) typeof(name) *name;
extern struct xnic_engine { ENGINE_CALLS(ENGINE_SLOT) } xnic_engine;

int xnic_load_engine(void);
void xnic_leave_engine(void);
bool xnic_enter(void);
void xnic_exit(void);
// It closes an object of the engine and then frees the one of the front, unless that is busy.
int xnic_close(struct fid *fid, xnic_handle handle);

// ENGINE calls the engine, unless this is a child of fork or a handler that interrupted it.
#define ENGINE(name, ...)                                       \
	({                                                      \
		ssize_t result_ = -FI_EOPBADSTATE;              \
		if (xnic_enter()) {                             \
			result_ = xnic_engine.name(__VA_ARGS__); \
			xnic_exit();                            \
		}                                               \
		result_;                                        \
	})

// provider.c

// It prints why the provider cannot be set up or has lost messages, for which libfabric has only a number.
void xnic_explain(const char *cause);

#endif

// Remote reads and writes.
#include "harness.h"

#include <rdma/fi_rma.h>
#include <sys/mman.h>

#define KEY 0xfedcba9876543210
#define BOTH (FI_REMOTE_READ | FI_REMOTE_WRITE)

static struct end a, b;
static char memory[LARGE], got[LARGE];

static struct fid_mr *expose(uint64_t access)
{
	struct fid_mr *region;
	hints->caps |= FI_RMA;
	open_pair(&a, &b);
	OK(fi_mr_reg(b.domain, memory, LARGE, access, 0, KEY, 0, &region, NULL));
	EQUAL(fi_mr_key(region), KEY);
	return region;
}

TEST(remote_access)
{
	expose(BOTH);
	char *out = pattern(LARGE);
	OK(fi_writev(a.ep, (struct iovec[]){ { out, 7 }, { out + 7, LARGE - 8 } }, NULL, 2, 0, 1, KEY, CONTEXT(1)));
	EQUAL(completion(a.tx, 1).flags, FI_RMA | FI_WRITE);
	TRUE(!memory[0] && !memcmp(memory + 1, out, LARGE - 1));
	OK(fi_readv(a.ep, (struct iovec[]){ { got + 9, LARGE - 10 }, { got, 9 } }, NULL, 2, 0, 1, KEY, CONTEXT(2)));
	EQUAL(completion(a.tx, 2).flags, FI_RMA | FI_READ);
	TRUE(!memcmp(got + 9, out, LARGE - 10) && !memcmp(got, out + LARGE - 10, 9));
	expect_empty(b.rx);
}

TEST(remote_write_with_data)
{
	expose(FI_REMOTE_WRITE);
	char *out = pattern(LARGE);
	for (size_t size = 3; size <= LARGE; size *= 10) {
		OK(fi_writedata(a.ep, out, size, NULL, size + 1, 0, 0, KEY, CONTEXT(1)));
		completion(a.tx, 1);
		struct fi_cq_tagged_entry notice = completion(b.rx, 0);
		EQUAL(notice.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		TRUE(notice.data == size + 1 && notice.len == size && !memcmp(memory, out, size));
	}
}

TEST(remote_access_is_checked)
{
	struct fid_mr *region = expose(FI_REMOTE_READ), *other;
	EQUAL(fi_mr_reg(b.domain, got, 1, BOTH, 0, KEY, 0, &other, NULL), -FI_ENOKEY);
	EQUAL(fi_mr_reg(b.domain, NULL, SIZE_MAX, BOTH, 0, 1, 0, &other, NULL), -FI_EINVAL);
	OK(fi_write(a.ep, "x", 1, NULL, 0, 0, KEY, CONTEXT(1)));
	failure(a.tx, 1, FI_EACCES);
	TRUE(!memory[0]);
	OK(fi_read(a.ep, got, 2, NULL, 0, LARGE - 1, KEY, CONTEXT(2)));
	failure(a.tx, 2, FI_EACCES);
	OK(fi_read(a.ep, got, 1, NULL, 0, UINT64_MAX, KEY, CONTEXT(3)));
	failure(a.tx, 3, FI_EACCES);
	OK(fi_read(a.ep, got, 1, NULL, 0, 0, KEY + 1, CONTEXT(4)));
	failure(a.tx, 4, FI_EACCES);
	OK(fi_read(a.ep, got, 1, NULL, 0, LARGE - 1, KEY, CONTEXT(5)));
	completion(a.tx, 5);
	OK(fi_close(&region->fid));
	OK(fi_read(a.ep, got, 1, NULL, 0, 0, KEY, CONTEXT(6)));
	failure(a.tx, 6, FI_EACCES);
}

TEST(a_send_follows_a_write)
{
	expose(BOTH);
	TRUE(a.info->tx_attr->msg_order & FI_ORDER_SAW);
	for (size_t size = 1024; size < LARGE; size *= 2) {
		char *out = pattern(size);
		bool inject = size <= a.info->tx_attr->inject_size;
		OK(fi_trecv(b.ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(1)));
		OK(inject ? fi_inject_write(a.ep, out, size, 0, 0, KEY) : fi_write(a.ep, out, size, NULL, 0, 0, KEY, CONTEXT(2)));
		OK(fi_tinject(a.ep, NULL, 0, 0, 1));
		completion(b.rx, 1);
		OK(memcmp(memory, out, size));
	}
}

// Each short access would overtake the long one before it.
TEST(accesses_keep_the_orders_that_are_asked_for)
{
	hints->tx_attr->msg_order = FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAW;
	hints->ep_attr->max_order_war_size = LARGE;
	expose(BOTH);
	TRUE(a.info->tx_attr->msg_order & FI_ORDER_WAR && a.info->ep_attr->max_order_waw_size >= LARGE);
	char *out = pattern(LARGE), last = 0;
	OK(fi_write(a.ep, out, LARGE, NULL, 0, 0, KEY, CONTEXT(1)));
	OK(fi_read(a.ep, &last, 1, NULL, 0, LARGE - 1, KEY, CONTEXT(1)));
	OK(fi_write(a.ep, out, LARGE, NULL, 0, 0, KEY, CONTEXT(1)));
	OK(fi_inject_write(a.ep, "x", 1, 0, LARGE - 1, KEY));
	OK(fi_read(a.ep, got, LARGE, NULL, 0, 0, KEY, CONTEXT(1)));
	OK(fi_write(a.ep, "y", 1, NULL, 0, LARGE - 1, KEY, CONTEXT(1)));
	for (int i = 0; i < 5; i++)
		completion(a.tx, 1);
	TRUE(last == out[LARGE - 1] && got[LARGE - 1] == 'x' && memory[LARGE - 1] == 'y');
}

// The memory is unmapped at once, so a transfer that went on would crash.
TEST(region_closed_under_a_transfer)
{
	const size_t size = 1 << 30;
	expose(BOTH);
	for (int write = 0; write < 2; write++) {
		struct fid_mr *region;
		char *far = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *near = calloc(1, size);
		volatile char *from = write ? near : far, *to = write ? far : near;
		*from = 1;
		OK(fi_mr_reg(b.domain, far, size, BOTH, 0, 1, 0, &region, NULL));
		OK(write ? fi_writedata(a.ep, near, size, NULL, 7, 0, 0, 1, CONTEXT(1)) : fi_read(a.ep, near, size, NULL, 0, 0, 1, CONTEXT(1)));
		while (!*to)
			expect_empty(a.tx), expect_empty(b.rx);
		OK(fi_close(&region->fid));
		OK(munmap(far, size));
		failure(a.tx, 1, FI_EACCES);
		free(near);
		exchange(&a, &b, LARGE); // which would also find a notice of the failed write
	}
}

// Many notices wait for one receive, and the writer leaves without reading its queue.
TEST(injected_writes_outlast_a_close)
{
	enum { COUNT = 3000 };
	static bool seen[COUNT];
	expose(BOTH);
	for (int i = 0; i < COUNT; i++)
		OK(fi_inject_writedata(a.ep, &i, sizeof(i), i, 0, i * sizeof(i), KEY));
	close_end(&a);
	for (int i = 0; i < COUNT; i++) {
		uint64_t n = completion(b.rx, 0).data;
		TRUE(n < COUNT && !seen[n] && !memcmp(memory + n * sizeof(i), &(int){ n }, sizeof(i)));
		seen[n] = true;
	}
}

// With a counter of sends alone, only the close can tell of it.
TEST(failed_injected_write_is_told)
{
	struct fid_ep *ep;
	expose(FI_REMOTE_READ);
	OK(fi_endpoint(a.domain, a.info, &ep, NULL));
	OK(fi_ep_bind(ep, &a.av->fid, 0));
	OK(fi_ep_bind(ep, &a.sent->fid, FI_SEND | FI_RECV));
	OK(fi_enable(ep));
	OK(fi_inject_write(ep, "x", 1, 0, 0, KEY));
	OK(fi_tsendmsg(ep, &(struct fi_msg_tagged){ 0 }, FI_DELIVERY_COMPLETE));
	OK(fi_cntr_wait(a.sent, 1, -1));
	EQUAL(fi_close(&ep->fid), -FI_EIO);
}

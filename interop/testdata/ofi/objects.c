// Hints, address vectors, queues, waiting, and peers that come and go.
#include "harness.h"

static struct end a, b;

static int ask(const char *node)
{
	struct fi_info *info;
	return fi_getinfo(fi_version(), node, NULL, 0, hints, &info);
}

TEST(only_what_it_does_is_offered)
{
	OK(ask("fi_sockaddr_in://127.0.0.1:7000"));
	hints->ep_attr->type = FI_EP_MSG;
	EQUAL(ask(NULL), -FI_ENODATA);
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_COMMIT_COMPLETE;
	EQUAL(ask(NULL), -FI_ENODATA);
	hints->tx_attr->op_flags = 0;
	EQUAL(open_end().info->tx_attr->op_flags, FI_INJECT_COMPLETE);
	EQUAL(open_end().info->domain_attr->av_type, FI_AV_UNSPEC);
	hints->caps |= FI_COLLECTIVE;
	EQUAL(ask(NULL), -FI_ENODATA);
}

TEST(misuse)
{
	open_pair(&a, &b);
	EQUAL(fi_send(a.ep, NULL, 0, NULL, 1, NULL), -FI_EINVAL);
	EQUAL(fi_recv(a.ep, NULL, 1, NULL, 0, NULL), -FI_EINVAL);
	EQUAL(fi_sendmsg(a.ep, &(struct fi_msg){ 0 }, FI_FENCE), -FI_EBADFLAGS);
	EQUAL(fi_close(&a.rx->fid), -FI_EBUSY);
	EQUAL(fi_close(&a.domain->fid), -FI_EBUSY);
	EQUAL(fi_close(&a.fabric->fid), -FI_EBUSY);
	struct fid_ep *idle;
	OK(fi_endpoint(a.domain, a.info, &idle, NULL));
	EQUAL(fi_send(idle, NULL, 0, NULL, 0, NULL), -FI_EOPBADSTATE);
	EQUAL(fi_enable(idle), -FI_ENOAV);
	OK(fi_close(&idle->fid));
	exchange(&a, &b, 8);
}

TEST(address_vector)
{
	a = open_end();
	fi_addr_t indices[4];
	EQUAL(fi_av_insertsym(a.av, "127.0.0.1", 2, "7000", 2, indices, 0, NULL), 4);
	struct sockaddr_in addrs[2] = { 0 };
	char text[64];
	OK(fi_av_lookup(a.av, indices[2], &addrs[1], &(size_t){ sizeof(*addrs) }));
	OK(strcmp(fi_av_straddr(a.av, &addrs[1], text, &(size_t){ sizeof(text) }), "fi_sockaddr_in://127.0.0.2:7000"));
	OK(fi_av_remove(a.av, &indices[1], 1, 0));
	EQUAL(fi_av_lookup(a.av, 1, addrs, &(size_t){ sizeof(*addrs) }), -FI_EINVAL);
	int errors[2];
	EQUAL(fi_av_insert(a.av, addrs, 2, indices, FI_SYNC_ERR, errors), 1);
	TRUE(errors[0] && indices[0] == FI_ADDR_NOTAVAIL && !errors[1] && indices[1] == 1);
	EQUAL(fi_av_insertsvc(a.av, text, NULL, indices, 0, NULL), 1);
}

static bool readable(struct fid *fid, int timeout)
{
	struct pollfd watched = { .events = POLLIN };
	OK(fi_control(fid, FI_GETWAIT, &watched.fd));
	return poll(&watched, 1, timeout) == 1;
}

TEST(event_queue)
{
	a = open_end();
	struct fid_eq *eq;
	struct fi_eq_entry entry = { .data = 7 };
	uint32_t kind;
	OK(fi_eq_open(a.fabric, &(struct fi_eq_attr){ .flags = FI_WRITE, .wait_obj = FI_WAIT_FD }, &eq, NULL));
	struct fid *fid = &eq->fid;
	EQUAL(fi_eq_sread(eq, &kind, &entry, sizeof(entry), 2, 0), -FI_EAGAIN);
	OK(fi_trywait(a.fabric, &fid, 1));
	TRUE(!readable(fid, 0));
	EQUAL(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
	TRUE(readable(fid, 0));
	EQUAL(fi_eq_read(eq, &kind, &entry, sizeof(entry), FI_PEEK), sizeof(entry));
	EQUAL(fi_trywait(a.fabric, &fid, 1), -FI_EAGAIN);
	entry.data = 0;
	EQUAL(fi_eq_sread(eq, &kind, &entry, sizeof(entry), -1, 0), sizeof(entry));
	TRUE(kind == FI_NOTIFY && entry.data == 7);
	OK(fi_trywait(a.fabric, &fid, 1));
	OK(fi_close(fid));
}

TEST(descriptors_wake_without_calls)
{
	open_pair(&a, &b);
	struct fid *fids[] = { &b.rx->fid, &b.received->fid };
	char *buf = malloc(LARGE);
	OK(fi_recv(b.ep, buf, LARGE, NULL, 0, CONTEXT(1)));
	OK(fi_trywait(b.fabric, fids, 2));
	TRUE(!readable(fids[0], 0) && !readable(fids[1], 0));
	OK(fi_send(a.ep, pattern(LARGE), LARGE, NULL, 0, NULL));
	TRUE(readable(fids[0], -1) && readable(fids[1], -1));
	EQUAL(fi_trywait(b.fabric, fids, 1), -FI_EAGAIN);
	completion(b.rx, 1);
	OK(fi_trywait(b.fabric, fids, 1));
	close_end(&b);
}

TEST(blocking_calls_end)
{
	a = open_end();
	struct fi_cq_tagged_entry entry;
	EQUAL(fi_cq_sread(a.rx, &entry, 1, NULL, 2), -FI_EAGAIN);
	OK(fi_cq_signal(a.rx));
	EQUAL(fi_cq_sread(a.rx, &entry, 1, NULL, -1), -FI_EAGAIN);
	OK(fi_cntr_set(a.sent, 2) || fi_cntr_add(a.sent, 3) || fi_cntr_wait(a.sent, 5, -1));
	EQUAL(fi_cntr_wait(a.sent, 6, 2), -FI_ETIMEDOUT);
}

// A multi-receive takes a long message only when the provider's own code runs.
TEST(automatic_progress)
{
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->rx_attr->op_flags = FI_MULTI_RECV;
	open_pair(&a, &b);
	EQUAL(b.info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	OK(fi_recv(b.ep, malloc(3 * LARGE), 3 * LARGE, NULL, ANY, NULL));
	for (int i = 0; i < 3; i++) {
		OK(fi_send(a.ep, pattern(LARGE), LARGE, NULL, 0, CONTEXT(1)));
		completion(a.tx, 1);
	}
	close_end(&a), close_end(&b);
}

TEST(wrong_key)
{
	hints->ep_attr->auth_key = (uint8_t *)pattern(hints->ep_attr->auth_key_size = 32);
	a = open_end();
	hints->ep_attr->auth_key[0]++;
	b = open_end();
	OK(fi_send(a.ep, NULL, 0, NULL, introduce(&a, &b), CONTEXT(1)));
	struct fi_cq_err_entry entry = failure(a.tx, 1, FI_EKEYREJECTED);
	TRUE(strstr(fi_cq_strerror(a.tx, entry.prov_errno, entry.err_data, NULL, 0), "key"));
}

// leave closes a, and returns once b knows of that.
static void leave(fi_addr_t index)
{
	OK(fi_trecv(b.ep, NULL, 0, NULL, index, 99, 0, CONTEXT(1)));
	close_end(&a);
	failure(b.rx, 1, FI_ECONNRESET);
}

TEST(peer_leaves_before_it_is_inserted)
{
	open_pair(&a, &b);
	deliver(&a, 1, "last words");
	leave(0);
	OK(fi_av_remove(b.av, &(fi_addr_t){ 0 }, 1, 0));
	expect_text(&b, introduce(&b, &a), 1, "last words");
}

static void restart(void)
{
	leave(0);
	hints->addr_format = FI_SOCKADDR_IN;
	hints->src_addr = &a.name, hints->src_addrlen = sizeof(struct sockaddr_in);
	a = open_end();
	introduce(&a, &b);
}

TEST(peer_restarts)
{
	open_pair(&a, &b);
	deliver(&a, 1, "first life");
	restart();
	deliver(&a, 1, "second life"), deliver(&a, 2, "only here");
	expect_text(&b, 0, 2, "only here");
	expect_text(&b, 0, 1, "first life");
	expect_text(&b, 0, 1, "second life");
	restart();
	exchange(&b, &a, 8);
}

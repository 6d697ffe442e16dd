// Sends and receives.
#include "harness.h"

static struct end a, b;

static void exchange_all_sizes(void)
{
	open_pair(&a, &b);
	for (size_t size = 0; size < 2000000; size = size * 5 + 1)
		exchange(&a, &b, size), exchange(&b, &a, size);
	close_end(&a), close_end(&b);
}

TEST(sizes)
{
	exchange_all_sizes();
}

TEST(ipv6_and_a_map)
{
	hints->addr_format = FI_SOCKADDR_IN6;
	hints->domain_attr->av_type = FI_AV_MAP;
	exchange_all_sizes();
	EQUAL(a.name.ss_family, AF_INET6);
}

TEST(tags_masks_and_kinds)
{
	open_pair(&a, &b);
	char buf[8] = "";
	OK(fi_recv(b.ep, buf, sizeof(buf), NULL, ANY, CONTEXT(1)));
	OK(fi_trecv(b.ep, NULL, 0, NULL, ANY, 0xab00, 0xff, CONTEXT(2)));
	deliver(&a, UINT64_MAX, "ones");
	deliver(&a, 0, "zeros");
	expect_empty(b.rx);
	deliver(&a, 0xabcd, "");
	EQUAL(completion(b.rx, 2).tag, 0xabcd);
	OK(fi_send(a.ep, "plain", 5, NULL, 0, CONTEXT(3)));
	EQUAL(completion(a.tx, 3).flags, FI_SEND | FI_MSG);
	EQUAL(completion(b.rx, 1).flags, FI_RECV | FI_MSG);
	OK(strcmp(buf, "plain"));
	expect_text(&b, ANY, 0, "zeros");
	expect_text(&b, ANY, UINT64_MAX, "ones");
}

TEST(directed_receive_and_source)
{
	open_pair(&a, &b);
	struct end c = open_end();
	introduce(&c, &b);
	fi_addr_t from_c = introduce(&b, &c), source;
	deliver(&a, 1, "from a");
	deliver(&c, 1, "from c");
	deliver(&c, 2, "");
	expect_text(&b, from_c, 1, "from c");
	expect_text(&b, 0, 1, "from a");
	OK(fi_trecv(b.ep, NULL, 0, NULL, ANY, 2, 0, NULL));
	EQUAL(fi_cq_sreadfrom(b.rx, &(struct fi_cq_tagged_entry){ 0 }, 1, &source, NULL, -1), 1);
	EQUAL(source, from_c);
	OK(fi_tinject(b.ep, "self", 4, introduce(&b, &b), 3));
	expect_text(&b, 2, 3, "self");
}

TEST(inject_with_remote_data)
{
	open_pair(&a, &b);
	size_t size = a.info->tx_attr->inject_size;
	char *data = pattern(size), *buf = malloc(size);
	EQUAL(fi_inject(a.ep, data, size + 1, 0), -FI_EMSGSIZE);
	OK(fi_injectdata(a.ep, data, size, 0xfedcba98, 0));
	memset(data, 0, size);
	OK(fi_recv(b.ep, buf, size, NULL, 0, CONTEXT(1)));
	struct fi_cq_tagged_entry entry = completion(b.rx, 1);
	EQUAL(entry.flags, FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
	EQUAL(entry.data, 0xfedcba98);
	OK(memcmp(buf, pattern(size), size));
	OK(fi_cntr_wait(a.sent, 1, -1));
	expect_empty(a.tx);
}

TEST(pieces)
{
	open_pair(&a, &b);
	char first[3] = "", second[8] = "";
	OK(fi_recvv(b.ep, (struct iovec[]){ { first, 2 }, { second, 7 } }, NULL, 2, 0, CONTEXT(1)));
	OK(fi_sendv(a.ep, (struct iovec[]){ { "abc", 3 }, { NULL, 0 }, { "de", 2 } }, NULL, 3, 0, NULL));
	EQUAL(completion(b.rx, 1).len, 5);
	OK(strcmp(first, "ab") || strcmp(second, "cde"));
}

TEST(truncation)
{
	open_pair(&a, &b);
	for (size_t size = 30; size <= LARGE; size *= 100) {
		char buf[11] = "", *data = pattern(size);
		OK(fi_trecv(b.ep, buf, 10, NULL, 0, 0, ~0ull, CONTEXT(1)));
		OK(fi_tsenddata(a.ep, data, size, NULL, 7, 0, 5, CONTEXT(2)));
		struct fi_cq_err_entry entry = failure(b.rx, 1, FI_ETRUNC);
		TRUE(entry.len == 10 && entry.olen == size - 10 && entry.tag == 5 && entry.data == 7);
		OK(memcmp(buf, data, 10) || buf[10]);
		completion(a.tx, 2);
	}
	EQUAL(fi_cntr_readerr(b.received), 3);
}

static ssize_t look(uint64_t tag, uint64_t flags, int context, char *buf, size_t size)
{
	struct fi_msg_tagged m = { .msg_iov = &(struct iovec){ buf, size }, .iov_count = 1, .tag = tag, .context = CONTEXT(context) };
	return fi_trecvmsg(b.ep, &m, flags);
}

TEST(peek_claim_and_discard)
{
	open_pair(&a, &b);
	char *data = pattern(LARGE), *buf = malloc(LARGE);
	OK(fi_tsend(a.ep, data, LARGE, NULL, 0, 1, CONTEXT(9)));
	deliver(&a, 2, "dropped"), deliver(&a, 2, "claimed, and dropped"), deliver(&a, 2, "kept");
	OK(look(1, FI_PEEK, 1, NULL, 0));
	EQUAL(completion(b.rx, 1).len, LARGE);
	OK(look(1, FI_PEEK | FI_CLAIM, 2, NULL, 0));
	completion(b.rx, 2);
	OK(look(1, FI_PEEK, 3, NULL, 0));
	failure(b.rx, 3, FI_ENOMSG);
	OK(look(1, FI_CLAIM, 2, buf, LARGE));
	completion(b.rx, 2), completion(a.tx, 9);
	OK(memcmp(buf, data, LARGE));
	EQUAL(look(1, FI_CLAIM, 2, buf, LARGE), -FI_EINVAL);

	OK(look(2, FI_PEEK | FI_DISCARD, 4, NULL, 0));
	OK(look(2, FI_PEEK | FI_CLAIM, 5, NULL, 0));
	OK(look(2, FI_CLAIM | FI_DISCARD, 5, NULL, 0));
	completion(b.rx, 4), completion(b.rx, 5), completion(b.rx, 5);
	expect_text(&b, 0, 2, "kept");
}

TEST(cancel)
{
	open_pair(&a, &b);
	OK(fi_trecv(b.ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(1)));
	OK(fi_cancel(&b.ep->fid, CONTEXT(1)));
	EQUAL(failure(b.rx, 1, FI_ECANCELED).flags, FI_RECV | FI_TAGGED);
	deliver(&a, 1, "not lost"), deliver(&a, 2, "");
	expect_text(&b, 0, 1, "not lost");
	OK(fi_trecv(b.ep, NULL, 0, NULL, 0, 2, 0, CONTEXT(2)));
	OK(fi_cancel(&b.ep->fid, CONTEXT(2)));
	completion(b.rx, 2);
}

static void post_multi(char *buf, size_t size, int context)
{
	struct fi_msg m = { .msg_iov = &(struct iovec){ buf, size }, .iov_count = 1, .addr = ANY, .context = CONTEXT(context) };
	OK(fi_recvmsg(b.ep, &m, FI_MULTI_RECV));
}

TEST(multi_receive)
{
	open_pair(&a, &b);
	OK(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 8 }, sizeof(size_t)));
	for (int round = 0; round < 3; round++) { // the later ones get recycled operations
		char bufs[3][30];
		post_multi(bufs[0], 30, 1), post_multi(bufs[1], 30, 2);
		OK(fi_recv(b.ep, bufs[2], 30, NULL, ANY, CONTEXT(3)));
		for (uint64_t i = 0; i < 7; i++)
			OK(fi_inject(a.ep, &i, sizeof(i), 0));
		for (uint64_t i = 0; i < 7; i++) {
			struct fi_cq_tagged_entry entry = completion(b.rx, 1 + i / 3);
			char *place = bufs[i / 3] + i % 3 * 8;
			TRUE(i == 6 || entry.buf == place);
			OK(memcmp(place, &i, sizeof(i)));
			EQUAL(entry.flags & FI_MULTI_RECV, i % 3 == 2 ? FI_MULTI_RECV : 0);
		}
		post_multi(bufs[0], 30, 4), post_multi(bufs[1], 30, 5);
		for (int context = 5; context >= 4; context--) {
			OK(fi_cancel(&b.ep->fid, CONTEXT(context)));
			TRUE(failure(b.rx, context, FI_ECANCELED).flags & FI_MULTI_RECV);
		}
	}
}

TEST(selective_completion)
{
	bind_flags = FI_SELECTIVE_COMPLETION;
	open_pair(&a, &b);
	OK(fi_trecv(b.ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(1)));
	OK(fi_tsend(a.ep, NULL, 0, NULL, 0, 1, CONTEXT(2)));
	OK(fi_cntr_wait(b.received, 1, -1));
	OK(fi_cntr_wait(a.sent, 1, -1));
	expect_empty(a.tx), expect_empty(b.rx);
	deliver(&a, 1, "too long"), deliver(&a, 2, "");
	OK(fi_trecv(b.ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(3)));
	EQUAL(fi_cntr_wait(b.received, 2, -1), -FI_EAVAIL);
	failure(b.rx, 3, FI_ETRUNC);
	OK(look(2, FI_COMPLETION, 4, NULL, 0));
	completion(b.rx, 4);
}

#define THREADS 4
#define EACH 500

static uint64_t received[THREADS][EACH];

static void *send_and_receive(void *argument)
{
	uint64_t thread = (uintptr_t)argument;
	for (uint64_t i = 0; i < EACH; i++) {
		OK(fi_trecv(b.ep, &received[thread][i], sizeof(i), NULL, 0, thread, 0, NULL));
		OK(fi_tinject(a.ep, &i, sizeof(i), 0, thread));
	}
	OK(fi_cntr_wait(b.received, THREADS * EACH, -1));
	for (int i = 0; i < EACH; i++)
		EQUAL(received[thread][i], i);
	return NULL;
}

TEST(threads)
{
	open_pair(&a, &b);
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, send_and_receive, CONTEXT(i)));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

// The driver compares the reports of two runs of different lengths.
TEST(steady_state)
{
	open_pair(&a, &b);
	char buf[8];
	for (int rounds = atoi(getenv("ROUNDS") ?: "1"); rounds > 0; rounds--) {
		exchange(&a, &b, rounds % 64 ? rounds % 64 * 50 : 40000);
		post_multi(buf, sizeof(buf), 1);
		OK(fi_inject(a.ep, "injected", 8, 0));
		completion(b.rx, 1);
		static char eager[20000];
		OK(fi_trecv(b.ep, eager, sizeof(eager), NULL, ANY, 9, 0, CONTEXT(9)));
		OK(fi_tinject(a.ep, eager, sizeof(eager), 0, 9));
		completion(b.rx, 9);
		if (rounds % 4)
			continue;
		deliver(&a, 1, "confirmed"); // which sleeps, since only b's own goroutine answers
		OK(look(1, FI_PEEK, 2, NULL, 0));
		completion(b.rx, 2);
		expect_text(&b, ANY, 1, "confirmed");
		OK(look(1, FI_PEEK, 3, NULL, 0));
		failure(b.rx, 3, FI_ENOMSG);
	}
	close_end(&a), close_end(&b);
}

// The later long message completes once it is buffered, so the earlier one has had its chance.
TEST(match_complete_waits_for_the_receive)
{
	open_pair(&a, &b);
	char *out = pattern(LARGE), *in = malloc(LARGE);
	for (size_t size = 0; size <= LARGE; size = size ? size * 100 : 30) {
		struct iovec piece = { out, size };
		struct fi_msg_tagged m = { .msg_iov = &piece, .iov_count = 1, .tag = 1, .context = CONTEXT(1) };
		OK(fi_tsendmsg(a.ep, &m, FI_COMPLETION | FI_MATCH_COMPLETE | FI_DELIVERY_COMPLETE));
		OK(fi_tsend(a.ep, out, LARGE, NULL, 0, 2, CONTEXT(2)));
		completion(a.tx, 2);
		expect_empty(a.tx);
		for (int tag = 1; tag <= 2; tag++) {
			size_t want = tag == 1 ? size : LARGE;
			memset(in, 0, LARGE);
			OK(fi_trecv(b.ep, in, LARGE, NULL, 0, tag, 0, CONTEXT(3)));
			EQUAL(completion(b.rx, 3).len, want);
			OK(memcmp(in, out, want));
		}
		completion(a.tx, 1);
	}
}

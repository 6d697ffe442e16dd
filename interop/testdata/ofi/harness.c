// Runs the test that the argument names, or else all.
#include "harness.h"

#define WAIT_LIMIT 40 // seconds; only a test that fails uses them up

struct fi_info *hints;
uint64_t bind_flags;

static struct {
	const char *name;
	void (*run)(void);
} tests[128];
static int test_count;

void add_test(const char *name, void (*test)(void))
{
	tests[test_count].name = name;
	tests[test_count++].run = test;
}

void equal(const char *file, int line, const char *what, long long got, long long want)
{
	if (got == want)
		return;
	printf("%s:%d: %s is %lld, want %lld\n", file, line, what, got, want);
	_exit(1);
}

struct end open_end(void)
{
	struct end e = { 0 };
	struct fi_cq_attr queue = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD };
	struct fi_cntr_attr counter = { .wait_obj = FI_WAIT_FD };
	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &e.info));
	OK(fi_fabric(e.info->fabric_attr, &e.fabric, NULL));
	OK(fi_domain(e.fabric, e.info, &e.domain, NULL));
	OK(fi_av_open(e.domain, &(struct fi_av_attr){ .type = e.info->domain_attr->av_type }, &e.av, NULL));
	OK(fi_cq_open(e.domain, &queue, &e.tx, NULL));
	OK(fi_cq_open(e.domain, &queue, &e.rx, NULL));
	OK(fi_cntr_open(e.domain, &counter, &e.sent, NULL));
	OK(fi_cntr_open(e.domain, &counter, &e.received, NULL));
	OK(fi_endpoint(e.domain, e.info, &e.ep, NULL));
	OK(fi_ep_bind(e.ep, &e.av->fid, 0));
	OK(fi_ep_bind(e.ep, &e.tx->fid, FI_SEND | bind_flags));
	OK(fi_ep_bind(e.ep, &e.rx->fid, FI_RECV | bind_flags));
	OK(fi_ep_bind(e.ep, &e.sent->fid, FI_SEND));
	OK(fi_ep_bind(e.ep, &e.received->fid, FI_RECV));
	OK(fi_enable(e.ep));
	OK(fi_getname(&e.ep->fid, &e.name, &(size_t){ sizeof(e.name) }));
	return e;
}

void close_end(struct end *e)
{
	struct fid *fids[] = { &e->ep->fid, &e->sent->fid, &e->received->fid, &e->tx->fid,
			       &e->rx->fid, &e->av->fid,   &e->domain->fid,   &e->fabric->fid };
	for (size_t i = 0; i < sizeof(fids) / sizeof(*fids); i++)
		OK(fi_close(fids[i]));
	fi_freeinfo(e->info);
}

fi_addr_t introduce(struct end *to, const struct end *other)
{
	fi_addr_t index;
	EQUAL(fi_av_insert(to->av, &other->name, 1, &index, 0, NULL), 1);
	return index;
}

void open_pair(struct end *a, struct end *b)
{
	*a = open_end(), *b = open_end();
	EQUAL(introduce(a, b), 0);
	EQUAL(introduce(b, a), 0);
}

static ssize_t next_entry(struct fid_cq *cq, struct fi_cq_tagged_entry *entry)
{
	ssize_t result;
	while ((result = fi_cq_sread(cq, entry, 1, NULL, -1)) == -FI_EAGAIN) // a signal
		;
	return result;
}

struct fi_cq_tagged_entry completion(struct fid_cq *cq, int context)
{
	struct fi_cq_tagged_entry entry;
	EQUAL(next_entry(cq, &entry), 1);
	EQUAL(entry.op_context, context);
	return entry;
}

struct fi_cq_err_entry failure(struct fid_cq *cq, int context, int error)
{
	struct { // later versions of the entry are longer than our headers may say
		struct fi_cq_err_entry entry;
		char more[64];
	} read = { 0 };
	EQUAL(next_entry(cq, &(struct fi_cq_tagged_entry){ 0 }), -FI_EAVAIL);
	EQUAL(fi_cq_readerr(cq, &read.entry, 0), 1);
	EQUAL(read.entry.op_context, context);
	EQUAL(read.entry.err, error);
	return read.entry;
}

void expect_empty(struct fid_cq *cq)
{
	EQUAL(fi_cq_read(cq, &(struct fi_cq_tagged_entry){ 0 }, 1), -FI_EAGAIN);
}

char *pattern(size_t size)
{
	char *bytes = malloc(size + 1);
	for (size_t i = 0; i < size; i++)
		bytes[i] = (i + size) * 2654435761u >> 13;
	return bytes;
}

void deliver(struct end *from, uint64_t tag, const char *text)
{
	struct iovec piece = { (void *)text, strlen(text) };
	struct fi_msg_tagged m = { .msg_iov = &piece, .iov_count = 1, .tag = tag, .context = CONTEXT(90) };
	OK(fi_tsendmsg(from->ep, &m, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	completion(from->tx, 90);
}

void expect_text(struct end *e, fi_addr_t from, uint64_t tag, const char *text)
{
	char buf[64] = "";
	OK(fi_trecv(e->ep, buf, sizeof(buf), NULL, from, tag, 0, CONTEXT(91)));
	EQUAL(completion(e->rx, 91).len, strlen(text));
	OK(strcmp(buf, text));
}

void exchange(struct end *from, struct end *to, size_t size)
{
	char *data = pattern(size), *buf = calloc(1, size + 1);
	OK(fi_trecv(to->ep, buf, size, NULL, 0, size, 0, CONTEXT(92)));
	OK(fi_tsend(from->ep, data, size, NULL, 0, size, CONTEXT(93)));
	EQUAL(completion(to->rx, 92).len, size);
	EQUAL(completion(from->tx, 93).flags, FI_SEND | FI_TAGGED);
	OK(memcmp(buf, data, size));
	free(data), free(buf);
}

int in_child(void (*function)(void))
{
	int status;
	pid_t child = fork();
	if (!child) {
		alarm(WAIT_LIMIT);
		function();
		exit(0);
	}
	EQUAL(waitpid(child, &status, 0), child);
	return status;
}

int main(int argc, char **argv)
{
	setbuf(stdout, NULL);
	printf("libfabric %d\n", FI_MAJOR(fi_version()));
	hints = fi_allocinfo();
	hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("xnic");
	// libfabric is slow to start, so the tests inherit it. This loads no Go.
	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &(struct fi_info *){ NULL }));
	int failures = 0;
	for (int i = 0; i < test_count; i++) {
		if (argc > 1 && strcmp(argv[1], tests[i].name))
			continue;
		int status = in_child(tests[i].run);
		printf(status ? "FAIL %s: wait status %#x\n" : "ok %s\n", tests[i].name, status);
		failures += status != 0;
	}
	return failures > 0;
}

// Atomic operations, checked against what C makes of the formulas in fi_atomic(3).
#include "harness.h"

#include <complex.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#define KEY 7
#define ELEMENTS 9

static struct end a, b;
static _Alignas(16) char memory[512];

static void expose(uint64_t access)
{
	hints->caps |= FI_ATOMIC;
	open_pair(&a, &b);
	OK(fi_mr_reg(b.domain, memory, sizeof(memory), access, 0, KEY, 0, &(struct fid_mr *){ NULL }, NULL));
}

// In these, t is the target's element, v the operand and c the compare value.
#define ANY_NUMBER(X)                                                                                   \
	X(FI_SUM, t + v) X(FI_PROD, t * v) X(FI_LOR, t || v) X(FI_LAND, t && v) X(FI_LXOR, !t != !v)    \
	X(FI_ATOMIC_READ, t) X(FI_ATOMIC_WRITE, v) X(FI_CSWAP, c == t ? v : t) X(FI_CSWAP_NE, c != t ? v : t)
#define REAL(X)                                                                                         \
	ANY_NUMBER(X) X(FI_MIN, v < t ? v : t) X(FI_MAX, v > t ? v : t) X(FI_CSWAP_LE, c <= t ? v : t) \
	X(FI_CSWAP_LT, c < t ? v : t) X(FI_CSWAP_GE, c >= t ? v : t) X(FI_CSWAP_GT, c > t ? v : t)
#define INTEGER(X) REAL(X) X(FI_BOR, t | v) X(FI_BAND, t & v) X(FI_BXOR, t ^ v) X(FI_MSWAP, (v & c) | (t & ~c))

static void apply(enum fi_datatype type, enum fi_op op, size_t offset, void *operands, void *compares, void *results)
{
	if (op >= FI_CSWAP)
		OK(fi_compare_atomic(a.ep, operands, ELEMENTS, NULL, compares, NULL, results, NULL, 0, offset, KEY, type, op, CONTEXT(1)));
	else
		OK(fi_fetch_atomic(a.ep, op == FI_ATOMIC_READ ? NULL : operands, ELEMENTS, NULL, results, NULL, 0, offset, KEY, type, op, CONTEXT(1)));
	EQUAL(completion(a.tx, 1).flags, FI_ATOMIC | FI_READ);
}

static int offered_operations(enum fi_datatype type)
{
	int count = 0;
	for (enum fi_op op = FI_MIN; op <= FI_MSWAP; op++)
		count += !fi_query_atomic(a.domain, type, op, &(struct fi_atomic_attr){ 0 }, op >= FI_CSWAP ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC);
	return count;
}

#define CHECK_OPERATION(op, formula)                                       \
	memcpy(memory + offset, before, sizeof(before));                   \
	apply(type, op, offset, operands, compares, results);              \
	memcpy(after, memory + offset, sizeof(after));                     \
	for (int i = 0; i < ELEMENTS; i++) {                               \
		T t = before[i], v = operands[i], c = compares[i];         \
		(void)v, (void)c;                                          \
		TRUE(results[i] == t && after[i] == (T)(formula));         \
	}                                                                  \
	checked++;

#define CHECK_TYPE(name, ctype, operations, unit)                                  \
	for (size_t offset = 0; offset < 2; offset++) {                            \
		typedef ctype T;                                                   \
		enum fi_datatype type = name;                                      \
		const T values[] = { 0, (T)-3 * unit, 6 };                         \
		T before[ELEMENTS], after[ELEMENTS], results[ELEMENTS];            \
		T operands[ELEMENTS], compares[ELEMENTS];                          \
		int checked = 0;                                                   \
		for (int i = 0; i < ELEMENTS; i++) {                               \
			before[i] = values[i / 3];                                 \
			operands[i] = values[(i + 1) % 3] + (i % 2);               \
			compares[i] = values[i % 3];                               \
		}                                                                  \
		operations(CHECK_OPERATION) EQUAL(offered_operations(type), checked); \
	}

TEST(every_atomic_operation_on_every_type)
{
	expose(FI_REMOTE_READ | FI_REMOTE_WRITE);
	CHECK_TYPE(FI_INT8, int8_t, INTEGER, 1)
	CHECK_TYPE(FI_UINT8, uint8_t, INTEGER, 1)
	CHECK_TYPE(FI_INT16, int16_t, INTEGER, 1)
	CHECK_TYPE(FI_UINT16, uint16_t, INTEGER, 1)
	CHECK_TYPE(FI_INT32, int32_t, INTEGER, 1)
	CHECK_TYPE(FI_UINT32, uint32_t, INTEGER, 1)
	CHECK_TYPE(FI_INT64, int64_t, INTEGER, 1)
	CHECK_TYPE(FI_UINT64, uint64_t, INTEGER, 1)
	CHECK_TYPE(FI_FLOAT, float, REAL, 0.5f)
	CHECK_TYPE(FI_DOUBLE, double, REAL, 0.5)
	CHECK_TYPE(FI_FLOAT_COMPLEX, float complex, ANY_NUMBER, (1 + I))
	CHECK_TYPE(FI_DOUBLE_COMPLEX, double complex, ANY_NUMBER, (1 + I))
	EQUAL(offered_operations(FI_LONG_DOUBLE), 0);
}

TEST(atomic_forms_keep_their_order)
{
	expose(FI_REMOTE_READ | FI_REMOTE_WRITE);
	uint32_t terms[] = { 1, 2, 3 }, old[3] = { 0 }, *cells = (uint32_t *)memory;
	struct fi_ioc pieces[] = { { terms + 2, 1 }, { terms, 2 } }, results[] = { { old + 1, 2 }, { old, 1 } };
	struct fi_rma_ioc place = { 0, 3, KEY };
	struct fi_msg_atomic m = { pieces, NULL, 2, 0, &place, 1, FI_UINT32, FI_PROD, CONTEXT(2), 77 };
	OK(fi_inject_atomic(a.ep, terms, 3, 0, 0, KEY, FI_UINT32, FI_SUM));
	OK(fi_atomicv(a.ep, pieces, NULL, 2, 0, 0, KEY, FI_UINT32, FI_SUM, CONTEXT(1)));
	OK(fi_fetch_atomicmsg(a.ep, &m, results, NULL, 2, FI_COMPLETION));
	EQUAL(completion(a.tx, 1).flags, FI_ATOMIC | FI_WRITE);
	completion(a.tx, 2);
	TRUE(old[1] == 4 && old[2] == 3 && old[0] == 5 && cells[0] == 12 && cells[1] == 3 && cells[2] == 10);

	OK(fi_atomicmsg(a.ep, &m, FI_COMPLETION | FI_REMOTE_CQ_DATA));
	completion(a.tx, 2);
	struct fi_cq_tagged_entry notice = completion(b.rx, 0);
	EQUAL(notice.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	TRUE(notice.data == 77 && notice.len == sizeof(terms) && cells[0] == 36);
}

TEST(atomics_are_checked)
{
	expose(FI_REMOTE_WRITE);
	uint64_t terms[64] = { 5 }, old;
	size_t most;
	OK(fi_atomicvalid(a.ep, FI_UINT64, FI_SUM, &most));
	EQUAL(fi_atomic(a.ep, terms, most + 1, NULL, 0, 0, KEY, FI_UINT64, FI_SUM, NULL), -FI_EMSGSIZE);
	EQUAL(fi_atomic(a.ep, NULL, 1, NULL, 0, 0, KEY, FI_UINT64, FI_SUM, NULL), -FI_EINVAL);
	EQUAL(fi_atomic(a.ep, terms, 1, NULL, 0, 0, KEY, FI_UINT64, FI_CSWAP, NULL), -FI_EOPNOTSUPP);
	EQUAL(fi_atomic(a.ep, terms, 1, NULL, 0, 0, KEY, FI_DOUBLE, FI_BOR, NULL), -FI_EOPNOTSUPP);
	OK(fi_fetch_atomic(a.ep, terms, 1, NULL, &old, NULL, 0, 0, KEY, FI_UINT64, FI_SUM, CONTEXT(1)));
	failure(a.tx, 1, FI_EACCES);
	OK(fi_atomic(a.ep, terms, 2, NULL, 0, sizeof(memory) - 8, KEY, FI_UINT64, FI_SUM, CONTEXT(2)));
	failure(a.tx, 2, FI_EACCES);
	OK(fi_atomic(a.ep, terms, most, NULL, 0, 0, KEY, FI_UINT64, FI_SUM, CONTEXT(3)));
	completion(a.tx, 3);
	TRUE(!memcmp(memory, terms, sizeof(memory)));
}

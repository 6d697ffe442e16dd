// Warns a program that seems to hang because it sends further ahead than an endpoint buffers.
#include "provider.h"

#define PATIENCE 5000000000 // nanoseconds

void xnic_watch_for_deadlock(int64_t *idle_since)
{
	static atomic_bool warned;
	int64_t now = xnic_now();
	if (!*idle_since)
		*idle_since = now;
	if (now - *idle_since < PATIENCE || warned)
		return;
	*idle_since = now;
	struct xnic_text cause;
	if (ENGINE(xnicDiagnose, &cause) > 0 && !atomic_exchange(&warned, true))
		xnic_explain(cause.bytes);
}

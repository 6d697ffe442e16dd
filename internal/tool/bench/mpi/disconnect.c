/* Linked into every program. Over UCX's TCP transport, MPICH 4.0 can wait for ever in
 * MPI_Finalize for a peer to acknowledge a disconnection. This reports each as complete.
 * Nothing calls it before the measurements are over. */
#include <stddef.h>

void *ucp_disconnect_nb(void *endpoint)
{
	(void)endpoint;
	return NULL;
}

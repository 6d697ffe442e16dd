package metrics_test

import (
	"fmt"
	"sync"
	"testing"
)

func TestEachCoreHasItsOwnSeriesAndScrapesLoseNoCall(t *testing.T) {
	const callers, calls = 4, 500
	s := newService(t, 3)
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range calls {
				if _, err := s.Call(t.Context(), "echo", nil, nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for _, m := range s.members {
		s.want(1, "xnic_up", fmt.Sprintf("{addr=%q,own_addr=%q", m.Addr(), m.Info().OwnAddr))
	}
	running.Wait()
	s.want(callers*calls, "xnic_rpc_server_calls_total")
	s.want(callers*calls, "xnic_rpc_client_calls_total")
}

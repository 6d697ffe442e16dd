package pmi

import (
	"fmt"
	"strings"
)

// The limits that a Server advertises count C's terminating NUL. They are even,
// because MPICH's put and get split a long value differently at an odd limit.
const (
	nameMax = 64
	keyMax  = 64

	// valueMax is the figure to which MPICH 4.0 would lower any greater one.
	valueMax = 1024 - nameMax - keyMax - 30
)

const valueReply = "cmd=get_result rc=0 value="

// answer returns the reply to a request that needs no waiting. For MPICH's
// parsers, every reply has an rc, no field is empty, and no msg has a space.
func (s *Server) answer(rank int, request message) (reply string, known bool) {
	switch request["cmd"] {
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", nameMax, keyMax, valueMax), true
	case "get_appnum":
		return fmt.Sprintf("cmd=appnum rc=0 appnum=%d", s.config.AppNum(rank)), true
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + s.config.Name, true
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size rc=0 size=%d", s.config.Size), true
	case "put":
		return "cmd=put_result " + s.answerPut(request), true
	case "get":
		return s.answerGet(request), true
	case "publish_name", "unpublish_name", "lookup_name":
		s.config.Refused(rank, request["cmd"])
		return "cmd=" + strings.TrimSuffix(request["cmd"], "name") + "result rc=-1 msg=not_supported", true
	}
	return "", false
}

func (s *Server) answerPut(request message) string {
	// Clones let go of the line, so that a pair costs no more than is counted.
	p := Pair{Key: strings.Clone(request["key"]), Value: strings.Clone(request["value"])}
	switch {
	case request["kvsname"] != s.config.Name:
		return "rc=-1 msg=unknown_kvsname"
	case p.Key == "" || p.Value == "":
		return "rc=-1 msg=empty_key_or_value"
	case !fitsReply(p.Value):
		return "rc=-1 msg=value_too_long"
	case !s.put(p):
		return fmt.Sprintf("rc=-1 msg=store_is_full_at_%d_MiB", MaxStoreBytes>>20)
	}
	return "rc=0"
}

// answerGet fails at once for an absent key: MPICH probes for several.
func (s *Server) answerGet(request message) string {
	if request["kvsname"] != s.config.Name {
		return "cmd=get_result rc=-1 msg=unknown_kvsname"
	}
	value := s.get(request["key"])
	if value == "" || !fitsReply(value) {
		return "cmd=get_result rc=-1 msg=key_not_found"
	}
	return valueReply + value
}

func fitsReply(value string) bool {
	return len(valueReply)+len(value)+len("\n") <= maxReply
}

// Package stat finds the endpoints and node managers of a host, asks each for its state,
// and presents the answers as text and as Prometheus metrics. It trusts none of them.
package stat

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/xnic-net/xnic/internal/exporter"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// maxText bounds each string of an answer, in characters.
const maxText = 500

// A Snapshot is the state of the host's endpoints and managers at one time.
type Snapshot struct {
	Time    time.Time `json:"time"`
	Entries []Entry   `json:"entries"`
	// Notes say what has been left out.
	Notes []string `json:"notes,omitempty"`
}

// An Entry is an endpoint or a manager. PID, UID and Netns come from the kernel,
// unless PID is zero. The process itself reports the rest.
type Entry struct {
	Role    statsock.Role `json:"role"`
	PID     int           `json:"pid"`
	UID     uint32        `json:"uid"`
	Netns   uint64        `json:"netns"`
	Command string        `json:"command"`
	Rank    int           `json:"rank"` // -1 outside a job
	Addr    string        `json:"addr"`
	// OwnAddr is set if Addr is a shared address.
	OwnAddr string `json:"own_addr,omitempty"`
	// Trouble says why there is no answer. An earlier one may stand in for it.
	Trouble    string    `json:"trouble,omitempty"`
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	Endpoint   *Endpoint `json:"endpoint,omitempty"`
	Manager    *Manager  `json:"manager,omitempty"`

	key key
}

// A key tells an entry from all others, from one snapshot to the next.
type key struct {
	netns uint64
	name  statsock.Name
}

// An Endpoint is an endpoint's answer.
type Endpoint = exporter.Report

// A Manager is a node manager's answer.
type Manager struct {
	Device     string          `json:"device"`
	Stats      manager.Stats   `json:"stats"`
	RoundTrips link.RoundTrips `json:"round_trips"`
}

// take fills in an answer, or else Trouble.
func (e *Entry) take(answer []byte, now time.Time) {
	if e.Role == statsock.Manager {
		e.Manager = decode[Manager](answer)
	} else {
		e.Endpoint = decode[Endpoint](answer)
	}
	if e.Endpoint != nil {
		e.Endpoint.Waits = append([]msg.Wait{}, e.Endpoint.Waits[:min(len(e.Endpoint.Waits), msg.MaxWaits)]...)
	}
	if e.Endpoint == nil && e.Manager == nil {
		e.Trouble = "its answer cannot be read; it may be of another version"
		return
	}
	e.AnsweredAt = now
}

func decode[T Endpoint | Manager](answer []byte) (decoded *T) {
	if json.Unmarshal(answer, &decoded) != nil || decoded == nil {
		return nil
	}
	sanitize(reflect.ValueOf(decoded).Elem())
	return decoded
}

// sanitize makes every string in a value printable, so that no new field can be overlooked.
func sanitize(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(printable(v.String()))
	case reflect.Pointer:
		sanitize(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			sanitize(v.Index(i))
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			if field.CanSet() {
				sanitize(field)
			}
		}
	}
}

func printable(text string) string {
	length := 0
	return strings.Map(func(r rune) rune {
		length++
		if length > maxText {
			return -1
		} else if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

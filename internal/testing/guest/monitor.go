package guest

import (
	"encoding/json"
	"fmt"
)

// Arguments are those of a monitor command, each in JSON: {"name": `"card"`, "up": "false"}.
type Arguments map[string]string

// A monitor speaks the QEMU Machine Protocol.
type monitor struct {
	commands *json.Encoder
	replies  *json.Decoder
}

func (m *monitor) execute(command string, arguments Arguments) error {
	request := struct {
		Execute   string                     `json:"execute"`
		Arguments map[string]json.RawMessage `json:"arguments"`
	}{command, map[string]json.RawMessage{}}
	for name, value := range arguments {
		request.Arguments[name] = json.RawMessage(value)
	}
	if err := m.commands.Encode(request); err != nil {
		return fmt.Errorf("send %s to QEMU: %w", command, err)
	}
	for { // past the greeting and any events
		var reply struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := m.replies.Decode(&reply); {
		case err != nil:
			return fmt.Errorf("QEMU ended before it answered %s: %w", command, err)
		case reply.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, reply.Error.Desc)
		case reply.Return != nil:
			return nil
		}
	}
}

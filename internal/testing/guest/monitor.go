package guest

import (
	"encoding/json"
	"fmt"
)

// Arguments are those of a monitor command, such as {"name": "card", "up": false}.
type Arguments map[string]any

// Monitor runs a command of the QEMU Machine Protocol.
func (g *Guest) Monitor(command string, arguments Arguments) error {
	if err := g.commands.Encode(map[string]any{"execute": command, "arguments": arguments}); err != nil {
		return fmt.Errorf("send %s to QEMU: %w", command, err)
	}
	for { // past the greeting and any events
		var reply struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		err := g.replies.Decode(&reply)
		switch {
		case err != nil:
			return fmt.Errorf("QEMU ended before it answered %s: %w", command, err)
		case reply.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, reply.Error.Desc)
		case reply.Return != nil:
			return nil
		}
	}
}

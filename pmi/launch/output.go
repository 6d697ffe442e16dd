package launch

import (
	"bytes"
	"io"
)

// maxLine is the longest line that stays in one piece, with its newline.
const maxLine = 64 << 10

// A lineWriter cuts one stream of one rank into chunks of whole lines.
type lineWriter struct {
	label string // for each line. Without one, no byte is added
	alone bool   // no other rank could cut into a line, so a prompt need not wait for its end
	emit  func(chunk []byte) bool
}

// copy returns at the end of r, or when emit refuses.
func (w lineWriter) copy(r io.Reader) {
	buf := make([]byte, maxLine)
	held := 0
	for {
		n, err := r.Read(buf[held:])
		cut := bytes.LastIndexByte(buf[held:held+n], '\n') + 1
		if cut > 0 {
			cut += held
		}
		held += n
		tooLong := cut == 0 && held == maxLine
		unbuffered := w.alone && w.label == ""
		if err != nil || tooLong || unbuffered {
			cut = held
		}
		if cut > 0 {
			if !w.write(buf[:cut]) {
				return
			}
			held = copy(buf, buf[cut:held])
		}
		if err != nil {
			return
		}
	}
}

func (w lineWriter) write(text []byte) bool {
	if w.label == "" {
		return w.emit(bytes.Clone(text))
	}
	var chunk []byte
	for line := range bytes.Lines(text) {
		if len(chunk) >= maxLine {
			if !w.emit(chunk) {
				return false
			}
			chunk = nil
		}
		chunk = append(append(chunk, w.label...), line...)
	}
	if !bytes.HasSuffix(chunk, []byte("\n")) {
		chunk = append(chunk, '\n') // The next label must start a line.
	}
	return w.emit(chunk)
}

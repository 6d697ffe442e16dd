package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// maxLine bounds what either side reads, newline included. MPICH's longest
	// request is about 1.4 KB.
	maxLine = 4096

	// maxRequest is the size of the one read that Slurm takes for a command.
	maxRequest = 1024

	// maxReply is what fits in the line buffer of MPICH 4.0.
	maxReply = 1023

	// maxSize bounds the ranks of a job, and so the memory of a mapping.
	maxSize = 1 << 24
)

var errLongLine = fmt.Errorf("a line is longer than %d bytes", maxLine)

// A lineReader reads lines of at most maxLine bytes.
type lineReader struct{ buffered *bufio.Reader }

func newLineReader(r io.Reader) lineReader {
	return lineReader{buffered: bufio.NewReaderSize(r, maxLine)}
}

// next returns a line without its newline. The error is io.EOF only if the
// stream ended between two lines.
func (r lineReader) next() (string, error) {
	line, err := r.buffered.ReadSlice('\n')
	switch {
	case err == nil:
		return string(line[:len(line)-1]), nil
	case errors.Is(err, bufio.ErrBufferFull):
		return "", errLongLine
	case errors.Is(err, io.EOF) && len(line) > 0:
		return "", io.ErrUnexpectedEOF
	}
	return "", err
}

// A message holds the key=value fields of one line.
type message map[string]string

// parseMessage splits a line at spaces, and each field at its first '='. A
// field named in tails takes the rest of the line. Bare words are dropped: they
// are what some servers make of a msg with spaces.
func parseMessage(line string, tails ...string) message {
	m := message{}
	for line != "" {
		for _, tail := range tails {
			if rest, ok := strings.CutPrefix(line, tail+"="); ok {
				m[tail] = rest
				return m
			}
		}
		var field string
		field, line, _ = strings.Cut(line, " ")
		if key, value, ok := strings.Cut(field, "="); ok {
			m[key] = value
		}
	}
	return m
}

// refusal returns the failure that a reply reports, if any. Hydra 4.0 leaves rc
// out of several replies, which means success.
func (m message) refusal() error {
	rc, ok := m["rc"]
	if !ok || rc == "0" {
		return nil
	}
	return fmt.Errorf("the launcher refused with rc=%s %s", rc, m["msg"])
}

// isWord reports whether every PMI parser keeps s as it is: all split at
// spaces, some fail on an empty field, and MPICH 4.3 reads '\' as an escape.
func isWord(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r <= ' ' || r > '~' || r == '\\'
	})
}

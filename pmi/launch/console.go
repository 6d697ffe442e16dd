package launch

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
)

// A console is where the launcher writes the job's output.
type console struct {
	files [streams]*os.File
	locks [streams]*sync.Mutex // keep a chunk in one piece
	wrote atomic.Bool

	midLine [streams]*atomic.Bool // the last byte written was not a newline
}

func newConsole(stdout, stderr *os.File) *console {
	c := &console{
		files: [streams]*os.File{kindStdout: stdout, kindStderr: stderr},
		locks: [streams]*sync.Mutex{kindStdout: {}, kindStderr: {}},

		midLine: [streams]*atomic.Bool{kindStdout: {}, kindStderr: {}},
	}
	// Where the two are apart, errors get through while the output is blocked.
	out, outErr := stdout.Stat()
	errs, errsErr := stderr.Stat()
	if outErr == nil && errsErr == nil && os.SameFile(out, errs) {
		c.locks[kindStderr] = c.locks[kindStdout]
		c.midLine[kindStderr] = c.midLine[kindStdout]
	}
	return c
}

// write discards a stream after its first error.
func (c *console) write(stream kind, chunk []byte) (err error) {
	c.locks[stream].Lock()
	defer c.locks[stream].Unlock()
	if file := c.files[stream]; file != nil {
		_, err = file.Write(chunk)
		if err != nil {
			c.files[stream] = nil
		}
		c.midLine[stream].Store(!bytes.HasSuffix(chunk, []byte("\n")))
	}
	c.wrote.Store(true)
	return err
}

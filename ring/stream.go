package ring

import "github.com/xnic-net/xnic/internal/linecopy"

// Stream copies from into to, which is as long, for another core to read. Where the processor
// can, it overwrites a long run of cache lines without first taking them back from their last
// reader, which is slow between cores that share no cache.
func Stream(to, from []byte) { linecopy.Copy(to, from) }

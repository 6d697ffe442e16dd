package pmi

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

const mappingKey = "PMI_process_mapping"

var (
	mappingForm = regexp.MustCompile(`^\(vector(,\(\d{1,9},\d{1,9},\d{1,9}\))+\)$`)
	blockForm   = regexp.MustCompile(`\(\d+,\d+,\d+\)`)
)

// A block gives ranksEach consecutive ranks to each of some consecutive nodes.
type block struct{ firstNode, nodes, ranksEach int }

// Mapping returns the node of each rank: ranks with equal numbers share a host.
// The error is ErrNotFound if the launcher does not say.
func (c *Client) Mapping(ctx context.Context) ([]int, error) {
	text, err := c.Get(ctx, mappingKey)
	if err != nil {
		return nil, err
	}
	return parseMapping(text, c.size)
}

// formatMapping writes the node of each rank as a value of PMI_process_mapping,
// such as "(vector,(0,2,4))". Readers repeat the blocks until every rank is
// placed, so a layout that repeats is written once. No ranks give "".
func formatMapping(nodeOfRank []int) string {
	if len(nodeOfRank) == 0 {
		return ""
	}
	text := []byte("(vector")
	for _, b := range blocksOf(nodeOfRank[:period(nodeOfRank)]) {
		text = fmt.Appendf(text, ",(%d,%d,%d)", b.firstNode, b.nodes, b.ranksEach)
	}
	return string(text) + ")"
}

// period returns the length of the shortest prefix whose repetition yields s.
// border is the failure function of Knuth, Morris and Pratt.
func period(s []int) int {
	border := make([]int, len(s))
	for i := 1; i < len(s); i++ {
		n := border[i-1]
		for n > 0 && s[i] != s[n] {
			n = border[n-1]
		}
		if s[i] == s[n] {
			n++
		}
		border[i] = n
	}
	return len(s) - border[len(s)-1]
}

func blocksOf(nodeOfRank []int) []block {
	var blocks []block
	for len(nodeOfRank) > 0 {
		node := nodeOfRank[0]
		run := 1
		for run < len(nodeOfRank) && nodeOfRank[run] == node {
			run++
		}
		nodeOfRank = nodeOfRank[run:]
		if i := len(blocks) - 1; i >= 0 && blocks[i].ranksEach == run && blocks[i].firstNode+blocks[i].nodes == node {
			blocks[i].nodes++
		} else {
			blocks = append(blocks, block{firstNode: node, nodes: 1, ranksEach: run})
		}
	}
	return blocks
}

// parseMapping reads a value of PMI_process_mapping, and returns the node of
// each of size ranks.
func parseMapping(s string, size int) ([]int, error) {
	if size < 1 || size > maxSize {
		return nil, fmt.Errorf("pmi: a mapping covers 1 to %d ranks, not %d", maxSize, size)
	}
	blocks := parseBlocks(s)
	if len(blocks) == 0 {
		return nil, fmt.Errorf("pmi: mapping %.80q places no ranks: want (vector,(first node,nodes,ranks each),...)", s)
	}
	nodeOfRank := make([]int, 0, size)
	for i := 0; len(nodeOfRank) < size; i++ {
		b := blocks[i%len(blocks)]
		for rank := range min(b.nodes*b.ranksEach, size-len(nodeOfRank)) {
			nodeOfRank = append(nodeOfRank, b.firstNode+rank/b.ranksEach)
		}
	}
	return nodeOfRank, nil
}

// parseBlocks returns the blocks that place a rank, or none if s is malformed.
func parseBlocks(s string) []block {
	s = strings.ReplaceAll(s, " ", "")
	if !mappingForm.MatchString(s) {
		return nil
	}
	var blocks []block
	for _, text := range blockForm.FindAllString(s, -1) {
		var b block
		_, _ = fmt.Sscanf(text, "(%d,%d,%d)", &b.firstNode, &b.nodes, &b.ranksEach) // The form is checked above.
		if b.nodes > 0 && b.ranksEach > 0 {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

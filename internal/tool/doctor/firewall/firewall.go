// Package firewall reads the nftables rules of the calling thread's network namespace, and says
// whether they stop a new peer's datagram. It sends nothing. iptables, ufw and firewalld keep
// their rules there too, unless they use the legacy back end.
package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// A Datagram is the first that a peer sends to an endpoint.
type Datagram struct {
	Interface string
	Index     int
	From      netip.Addr
	To        netip.AddrPort
}

// A Block is a chain on the input hook that drops or rejects a datagram.
type Block struct {
	Family string `json:"family"`
	Table  string `json:"table"`
	Chain  string `json:"chain"`
	// Tool is the program that keeps the rules: nft, iptables, ufw or firewalld.
	Tool string `json:"tool"`
}

// maxDepth is the kernel's limit on nested jumps.
const maxDepth = 16

var families = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
}

// Check returns the chains that stop d. It needs CAP_NET_ADMIN. A rule with a condition
// that it cannot judge, such as a set or a rate, counts as one that does not match.
func Check(d Datagram) (blocks []Block, err error) {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.CloseLasting() }() // Nothing was written.
	chains, err := conn.ListChains()
	if err != nil {
		return nil, err
	}
	for _, chain := range chains {
		if !d.meets(chain) {
			continue
		}
		verdict, err := d.traverse(conn, chain, 0)
		if err != nil {
			return nil, fmt.Errorf("read the table %s: %w", chain.Table.Name, err)
		}
		byPolicy := verdict == expr.VerdictReturn && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
		if verdict == expr.VerdictDrop || byPolicy {
			blocks = append(blocks, Block{families[chain.Table.Family], chain.Table.Name, chain.Name, toolOf(chain, chains)})
		}
	}
	return blocks, nil
}

func (d Datagram) family() nftables.TableFamily {
	if d.From.Is4() {
		return nftables.TableFamilyIPv4
	}
	return nftables.TableFamilyIPv6
}

func (d Datagram) meets(chain *nftables.Chain) bool {
	family := chain.Table.Family
	onInput := chain.Hooknum != nil && *chain.Hooknum == *nftables.ChainHookInput
	return onInput && chain.Type == nftables.ChainTypeFilter && (family == d.family() || family == nftables.TableFamilyINet)
}

// traverse returns VerdictReturn if no rule of the chain decides.
func (d Datagram) traverse(conn *nftables.Conn, chain *nftables.Chain, depth int) (expr.VerdictKind, error) {
	rules, err := conn.GetRules(chain.Table, chain)
	if err != nil || depth > maxDepth {
		return expr.VerdictReturn, err
	}
	for _, rule := range rules {
		switch v := d.evaluate(rule.Exprs); v.Kind {
		case expr.VerdictContinue:
		case expr.VerdictJump, expr.VerdictGoto:
			kind, err := d.traverse(conn, &nftables.Chain{Table: chain.Table, Name: v.Chain}, depth+1)
			if err != nil || kind != expr.VerdictReturn || v.Kind == expr.VerdictGoto {
				return kind, err
			}
		default:
			return v.Kind, nil
		}
	}
	return expr.VerdictReturn, nil
}

// toolOf goes by the names that each tool gives its tables and chains.
func toolOf(chain *nftables.Chain, all []*nftables.Chain) string {
	switch {
	case chain.Table.Name == "firewalld":
		return "firewalld"
	case chain.Table.Name != "filter" || chain.Name != "INPUT":
		return "nft"
	case slices.ContainsFunc(all, func(c *nftables.Chain) bool { return strings.HasPrefix(c.Name, "ufw") }):
		return "ufw"
	}
	return "iptables"
}

// Remedy returns the command that admits UDP from a subnet.
func (b Block) Remedy(subnet netip.Prefix) string {
	iptables, protocol, family := "iptables", "ip", "ipv4"
	if subnet.Addr().Is6() {
		iptables, protocol, family = "ip6tables", "ip6", "ipv6"
	}
	switch b.Tool {
	case "firewalld":
		return fmt.Sprintf("firewall-cmd --add-rich-rule='rule family=%s source address=%v protocol value=udp accept'", family, subnet)
	case "ufw":
		return fmt.Sprintf("ufw allow proto udp from %v", subnet)
	case "iptables":
		return fmt.Sprintf("%s -I INPUT -s %v -p udp -j ACCEPT", iptables, subnet)
	}
	return fmt.Sprintf("nft insert rule %s %s %s %s saddr %v meta l4proto udp accept", b.Family, b.Table, b.Chain, protocol, subnet)
}

package web

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"
)

// Proxies is the addresses to skip in X-Forwarded-For.
type Proxies []netip.Prefix

// mappedBits is the length of the prefix that holds IPv4 in IPv6.
const mappedBits = 96

// Add reads addresses and CIDR ranges with commas between them.
func (p *Proxies) Add(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix = netip.PrefixFrom(addr, addr.BitLen())
		} else if err != nil {
			return fmt.Errorf("%q is not an address or a range, such as 10.0.0.7 or 10.0.0.0/8", text)
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
		}
		*p = append(*p, prefix)
	}
	return nil
}

// client returns the rightmost address of X-Forwarded-For that is not a proxy's, or else the
// peer's. It never reads past an entry that is no address: what lies to the left may be forged.
func (p Proxies) client(r *fasthttp.RequestCtx) netip.Addr {
	for _, header := range slices.Backward(r.Request.Header.PeekAll("X-Forwarded-For")) {
		for line := string(header); line != ""; {
			comma := strings.LastIndexByte(line, ',')
			addr := parseAddress(strings.TrimSpace(line[comma+1:]))
			if !addr.IsValid() {
				return parseAddress(r.RemoteAddr().String())
			}
			if !slices.ContainsFunc(p, func(proxies netip.Prefix) bool { return proxies.Contains(addr) }) {
				return addr
			}
			line = line[:max(comma, 0)]
		}
	}
	return parseAddress(r.RemoteAddr().String())
}

// parseAddress gives one value for all spellings of an address, with or without a port. For other
// text it gives the zero value.
func parseAddress(text string) netip.Addr {
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inner, "]")
	} else if host, port, _ := strings.Cut(text, ":"); !strings.Contains(port, ":") {
		text = host
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// subscriberBits is the prefix of an IPv6 address that one subscriber holds whole.
const subscriberBits = 64

// subscriber returns an IPv4 address whole, and an IPv6 address as its /64.
func subscriber(addr netip.Addr) string {
	if addr.Is6() {
		return netip.PrefixFrom(addr, subscriberBits).Masked().String()
	}
	return addr.String()
}

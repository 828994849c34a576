package web

import (
	"net/http"
	"strconv"

	"limitd/engine/limiter"
)

// maxFieldInteger is the largest integer of a structured header field, one below the largest limit.
const maxFieldInteger = 999_999_999_999_999

// quotaHeaders are spelled as their definitions spell them, not as Go would.
var quotaHeaders = [...]string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit-Policy", "RateLimit", "Retry-After"}

// setHeaders describes the decision, unless no limit was enforced. All values are cut from one
// string, which saves the gate ten allocations.
func (x *exchange) setHeaders(header http.Header) {
	if !x.quota.Enforced {
		return
	}
	d, name := &x.decision, x.request.Terms[x.quota.Term].Policy
	var space [len(quotaHeaders)]int
	text, ends := x.text[:0], space[:0]
	for _, n := range [...]int64{d.Limit, d.Remaining, (x.request.At.Wall + d.Reset).CeilTo(limiter.Second)} {
		text = strconv.AppendInt(text, n, 10)
		ends = append(ends, len(text))
	}

	text = appendNumber(appendPolicyName(text, name), ";q=", min(d.Limit, maxFieldInteger))
	if x.quota.Span > 0 {
		text = appendNumber(text, ";w=", x.quota.Span.CeilTo(limiter.Second))
	} else {
		text = append(text, `;qu="concurrent-requests"`...)
	}
	ends = append(ends, len(text))

	text = appendNumber(appendPolicyName(text, name), ";r=", min(d.Remaining, maxFieldInteger))
	text = appendNumber(text, ";t=", x.quota.Refill.CeilTo(limiter.Second))
	ends = append(ends, len(text))

	if !d.Allowed && d.Wait != limiter.Never {
		text = strconv.AppendInt(text, d.Wait.CeilTo(limiter.Second), 10)
		ends = append(ends, len(text))
	}

	all, values, start := string(text), make([]string, len(ends)), 0
	for i, end := range ends {
		values[i], start = all[start:end], end
		header[quotaHeaders[i]] = values[i : i+1 : i+1]
	}
	x.text = text
}

func appendNumber(text []byte, label string, n int64) []byte {
	return strconv.AppendInt(append(text, label...), n, 10)
}

// appendPolicyName appends a structured field's string, which can hold only ASCII.
func appendPolicyName(text, name []byte) []byte {
	if name == nil {
		return append(text, `"default"`...)
	}
	const digits = "0123456789ABCDEF"
	text = append(text, '"')
	for _, c := range name {
		switch {
		case c == '"' || c == '\\':
			text = append(text, '\\', c)
		case c < ' ' || c > '~':
			text = append(text, '%', digits[c>>4], digits[c&15])
		default:
			text = append(text, c)
		}
	}
	return append(text, '"')
}

// answer writes the decision with its headers and body. result is allowed, or the kind of denial.
// The body holds none of the caller's text, so nothing needs escaping.
func (x *exchange) answer(w http.ResponseWriter, status int, result outcome) outcome {
	header := w.Header()
	x.setHeaders(header)
	header["Content-Type"] = jsonType

	d := &x.decision
	text := strconv.AppendBool(append(x.text[:0], `{"allowed":`...), d.Allowed)
	text = appendNumber(text, `,"limit":`, d.Limit)
	text = appendNumber(text, `,"remaining":`, d.Remaining)
	text = appendNumber(text, `,"wait_ms":`, d.Wait.CeilTo(limiter.Millisecond))
	text = appendNumber(text, `,"reset_ms":`, d.Reset.CeilTo(limiter.Millisecond))
	if x.request.IsChain() {
		text = appendNumber(text, `,"position":`, int64(d.Position))
	}
	if !d.Allowed {
		text = append(append(text, `,"error":"`...), outcomes[result].name...)
		if seconds := d.Wait.CeilTo(limiter.Second); d.Wait == limiter.Never {
			text = append(text, `","message":"This request costs more than the limit allows.","retry_after":null`...)
		} else {
			text = appendNumber(text, `","message":"Too many requests. Try again in `, seconds)
			text = appendNumber(text, ` s.","retry_after":`, seconds)
		}
	}
	x.text = append(text, "}\n"...)
	w.WriteHeader(status)
	_, _ = w.Write(x.text) // the client may have left
	return result
}

// Package glob matches bytes against the patterns of Redis's KEYS and SCAN.
package glob

import "strings"

// Match says whether text fits pattern, in which * is any bytes, ? is one byte, [a-c] and
// [^a-c] are sets, and \ makes the next byte plain. It takes no more time than the product of
// the two lengths.
func Match(pattern, text string) bool {
	if text == "" {
		return pattern == "" || pattern == "*" // as in Redis, ** does not match
	}
	// After a mismatch only the last star needs to take more.
	p, t := 0, 0
	afterStar, starTakesTo := -1, 0
	for t < len(text) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			if p == len(pattern) {
				return true
			}
			afterStar, starTakesTo = p, t
		} else if p < len(pattern) && pattern[p] == text[t] && isPlain(pattern[p]) {
			p, t = p+1, t+1
		} else if size, ok := matchOne(pattern[p:], text[t]); ok {
			p, t = p+size, t+1
		} else if afterStar >= 0 {
			starTakesTo++
			if isPlain(pattern[afterStar]) {
				skipped := strings.IndexByte(text[starTakesTo:], pattern[afterStar])
				starTakesTo += skipped
				if skipped < 0 {
					return false
				}
			}
			p, t = afterStar, starTakesTo
		} else {
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

func isPlain(c byte) bool { return c != '*' && c != '?' && c != '[' && c != '\\' }

// matchOne matches c against the first item of pattern, and returns that item's size.
func matchOne(pattern string, c byte) (size int, ok bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchSet(pattern, c)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == c
	}
	return 1, pattern[0] == c
}

func matchSet(pattern string, c byte) (size int, ok bool) {
	negated := strings.HasPrefix(pattern, "[^")
	i := 1
	if negated {
		i++
	}
	for ; i < len(pattern); i++ {
		switch rest := pattern[i:]; {
		case rest[0] == '\\' && len(rest) > 1:
			ok = ok || rest[1] == c
			i++
		case rest[0] == ']':
			return i + 1, ok != negated
		case len(rest) > 2 && rest[1] == '-':
			ok = ok || min(rest[0], rest[2]) <= c && c <= max(rest[0], rest[2])
			i += 2
		default:
			ok = ok || rest[0] == c
		}
	}
	return i, ok != negated
}

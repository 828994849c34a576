package web

import (
	"fmt"
	"strings"
	"testing"

	"limitd/engine/policy"
)

func TestTheStatusSaysWhoIsLimitedByWhichRule(t *testing.T) {
	s := newOpenSite(t)
	s.get("/status.json").is(200, `"decisions":[0,0,0]`, `"denied":[]`)
	for range 3 {
		s.gate("api")
		s.gate("trial")
	}
	s.gate("keyed", "X-API-Key: "+strings.Repeat("k", 200))
	s.gate("keyed", "X-API-Key: "+strings.Repeat("k", 200))
	s.check(`{"key":"a\u202eb","limit":"SLIDE 0 1"}`)
	s.get("/status.json").is(200, `"decisions":[4,3,2]`,
		`{"name":"trial","mode":"shadow","limits":["SLIDE 1 1m"],"overrides":0,"decisions":[1,0,2]}`,
		`"denied":[{"key":"ip:192.0.2.1","db":0,"policy":"trial","limit":"SLIDE 1 1m","shadow":true,"count":2,`,
		`"policy":"api","limit":"SLIDE 2 1m","shadow":false,"count":1,`,
		`"`+strings.Repeat("k", 128)+`…"`, `"key":"\"a\\u202eb\""`)
}

func TestTheStatusIsBounded(t *testing.T) {
	s := newOpenSite(t)
	plan, err := policy.ParsePlan("SLIDE 0 1m")
	s.must(err)
	for i := range 2 * maxPoliciesShown {
		s.must(s.host.Store.Policies().Set(fmt.Sprint("p", i), plan))
		s.check(fmt.Sprintf(`{"key":"k%d","policy":"p99"}`, i))
	}
	s.gate("trial")
	s.gate("trial")
	text := s.get("/status.json").is(200, `"name":"trial"`, `"shadow":true`).text
	if policies, keys := strings.Count(text, `"name":`), strings.Count(text, `"key":`); policies != maxPoliciesShown || keys != maxKeysShown+1 {
		t.Errorf("got %d policies and %d keys", policies, keys)
	}
}

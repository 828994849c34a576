package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"limitd/server/node"
)

// Any body gets an answer in JSON, and no body or header is the server's fault.
func FuzzRequests(f *testing.F) {
	f.Add(exampleBody, "198.51.100.7, [2001:db8::1]:80, 192.0.2.9", "api")
	f.Add(`{"all":[{"key":"a","limit":"WINDOW 5 month","tz":"Asia/Tokyo","from":"2027-01-31"},{"key":"b","policy":"jobs","cost":1e0}],"id":"x","force":true}`, "Basic YTpi", "keyed/a?cost=2")
	f.Add(`{"key":"\ud800","limit":"SLIDE 1 1m","buckets":"7","peek":true}`, "::ffff:192.0.2.1%eth0", "tenant")
	f.Fuzz(func(t *testing.T, body, header, gate string) {
		var options Options
		if err := options.TrustedProxies.Add("192.0.2.0/24"); err != nil {
			t.Fatal(err)
		}
		s := newTestSite(t, node.Passwords{}, options)
		serve := func(method, path string) []byte {
			r, err := newRequest(method, path, body, "X-Forwarded-For: "+header, "X-Api-Key: "+header, "Authorization: "+header)
			if err != nil {
				t.Skip("the parser refuses it")
			}
			s.serve(r)
			if r.Response.StatusCode() >= http.StatusInternalServerError {
				t.Fatalf("%s: %s", path, &r.Response)
			}
			return r.Response.Body()
		}
		if !strings.HasPrefix(gate, "queue") { // which would be held
			serve(http.MethodGet, gatePath+gate)
		}
		if reply := serve(http.MethodPost, "/v1/check"); !json.Valid(reply) {
			t.Fatalf("got %s", reply)
		}
	})
}

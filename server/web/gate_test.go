package web

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"limitd/server/node"
)

func TestTheClientsAddress(t *testing.T) {
	var proxies Proxies
	if err := proxies.Add("10.0.0.0/8, 2001:db8:ffff::1,::ffff:172.16.0.0/108,"); err != nil {
		t.Fatal(err)
	}
	const peer = "192.0.2.1"
	// A line break separates two headers.
	for forwarded, want := range map[string]string{
		"":                                      peer,
		"192.0.2.7":                             "192.0.2.7",
		"203.0.113.1, 192.0.2.7":                "192.0.2.7",
		"203.0.113.2,192.0.2.7":                 "192.0.2.7",
		"nonsense\n192.0.2.7":                   "192.0.2.7",
		"::ffff:192.0.2.7":                      "192.0.2.7",
		"::ffff:c000:207":                       "192.0.2.7",
		"192.0.2.7:5000":                        "192.0.2.7",
		"[::FFFF:192.0.2.7]:5000":               "192.0.2.7",
		"203.0.113.1, 192.0.2.7\n10.1.2.3:80":   "192.0.2.7",
		"192.0.2.7, 172.16.0.1,::ffff:10.0.0.1": "192.0.2.7",
		"192.0.2.7, [2001:db8:ffff::1]":         "192.0.2.7",
		"192.0.2.7, 2001:db8:ffff::2":           "2001:db8:ffff::/64",
		"2001:DB8:0:1:2:3:4:5":                  "2001:db8:0:1::/64",
		"[fe80::1%eth0]:443":                    "fe80::/64",
		"10.0.0.1, 10.0.0.2":                    peer,
		"203.0.113.1, unknown, 10.0.0.1":        peer,
		"203.0.113.1,":                          peer,
	} {
		r, err := newRequest(http.MethodGet, "/", "", "X-Forwarded-For: "+strings.ReplaceAll(forwarded, "\n", "\r\nX-Forwarded-For: "))
		if err != nil {
			t.Fatal(err)
		}
		if got := subscriber(proxies.client(r)); got != want {
			t.Errorf("%q: got %s, want %s", forwarded, got, want)
		}
	}
	if err := proxies.Add("10.0.0.1,proxy"); err == nil || !strings.Contains(err.Error(), `"proxy" is not an address`) {
		t.Errorf("got %v", err)
	}
}

func TestTheGatesKeys(t *testing.T) {
	s := newOpenSite(t)
	s.gate("api", "X-Forwarded-For: 203.0.113.1, ::ffff:c000:201").is(200, "X-RateLimit-Remaining: 1").lacks("{")
	s.gate("api").is(200, "X-RateLimit-Remaining: 0")
	s.gate("api", "X-Forwarded-For: 203.0.113.2, 192.0.2.1:5000").is(429, "Retry-After: 60", `"retry_after":60`)
	s.check(`{"key":"ip:192.0.2.1","policy":"api"}`).is(429)

	// Each of these has a state of its own.
	values := []string{"", "192.0.2.1", "ip:192.0.2.1", "header:ip:192.0.2.1", "global:site"}
	for _, status := range []int{200, 403} {
		for _, value := range values {
			s.gate("keyed", "X-API-Key: "+value).is(status)
		}
	}
	s.gate("keyed").is(403)
	s.gate("keyed", "X-API-Key: user:42").is(200, "X-RateLimit-Limit: 50")

	s.gate("site", "X-Forwarded-For: 203.0.113.1").is(200)
	s.gate("site", "X-Forwarded-For: 203.0.113.2").is(429)
	s.gate("tenant", "Host: a.example").is(200)
	s.gate("tenant", "Host: b.example").is(200)
	s.gate("tenant", "Host: A.example").is(429)
}

func TestTheEndUsersPathChangesNothing(t *testing.T) {
	s := newOpenSite(t)
	s.send(http.MethodDelete, gatePath+"site/users/7?policy=unused", "").is(200, `RateLimit: "site"`)
	for _, path := range []string{"site/", "site//x", "site/../unused", "site/%2e%2e%2funused", "site/../../../healthz", "%73ite"} {
		s.gate(path).is(429)
	}
	s.gate("a%2F%22%C3%A9%5C/x").is(200, `RateLimit: "a/\"%C3%A9\\";r=0`)
}

func TestBadInputNeverFailsOpen(t *testing.T) {
	s := newOpenSite(t)
	s.gate("nothing").is(404, "unknown policy")
	s.gate("").is(404)
	s.gate("jobs").is(400, "no policy with ACQUIRE")
	s.gate("keyed", "X-API-Key: "+strings.Repeat("k", 4097)).is(400, "4 KiB")
	s.gate("keyed", "X-API-Key: a", "X-API-Key: b").is(400, "more than once")
	s.gate("browser", "User-Agent: a", "User-Agent: b").is(400, "more than once")
	s.gate("%zz").is(400, "escape")
}

func TestTheGateHoldsARequestForItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 100})
		dial, start := s.listen(), time.Now()
		dial().ask(gatePath + "queue").read().is(200)
		second := dial().ask(gatePath + "queue")
		synctest.Wait()
		third := dial().write("POST " + gatePath + "queue HTTP/1.1\r\nHost: limitd\r\nContent-Length: 2\r\n\r\nhi")
		synctest.Wait()
		fourth := dial()
		fourth.ask(gatePath + "api").read().is(200)
		fourth.ask(gatePath + "queue")
		// These waits are far beyond the time-outs of a request.
		for i, conn := range []testConn{second, third, fourth} {
			conn.read().is(200, `"queue";r=`)
			if time.Since(start) != time.Duration(i+1)*time.Minute {
				t.Errorf("request %d was let through after %s", i+2, time.Since(start))
			}
			conn.ask("/healthz").read().is(200)
		}
	})
}

func TestHeldRequestsAreBoundedAndLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 4})
		dial, start := s.listen(), time.Now()
		s.gate("queue").is(200)
		leaving, staying := dial().ask(gatePath+"queue"), dial().ask(gatePath+"queue")
		synctest.Wait()
		s.gate("queue").is(429, `"error":"queue_full"`, "Retry-After: 180")
		s.check(`{"key":"global:queue","policy":"queue","peek":true}`).is(200, `"remaining":7`)
		s.gate("api").is(200, "X-RateLimit-Remaining: 1")

		leaving.Close()
		synctest.Wait()
		s.get("/metrics").is(200, "limitd_http_held_requests 1\n")
		go func() { _ = s.Shutdown(t.Context()) }() // the reply shows its effect
		staying.read().is(429, `"error":"unavailable"`)
		if time.Since(start) != 0 {
			t.Errorf("the stop took %s", time.Since(start))
		}
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSite(t, node.Passwords{}, Options{MaxClients: 4})
		dial, start := s.listen(), time.Now()
		for range 3 {
			dial().ask("/healthz").read().is(200)
		}
		// The last quarter is not kept alive, so it is there for the next one too.
		for range 3 {
			dial().ask("/healthz").read().is(200)
			synctest.Wait()
		}
		slow := dial().write("POST /v1/check HTTP/1.1\r\nHost: limitd\r\nContent-Length: 50\r\n\r\n{")
		dial().read().is(0)
		synctest.Wait()
		s.get("/metrics").is(200, "limitd_http_connections 4\n", "limitd_http_connections_refused_total 1\n")
		slow.read().is(408, "within 10 s")
		if time.Since(start) != requestTimeout {
			t.Errorf("a half-sent request lasted %s", time.Since(start))
		}
		time.Sleep(idleTimeout)
		s.get("/metrics").is(200, "limitd_http_connections 0\n")
	})
}

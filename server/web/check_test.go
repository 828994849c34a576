package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"limitd/engine/policy"
	"limitd/internal/fakeclock"
	"limitd/server/node"
)

func resetAt(seconds int64) string {
	return fmt.Sprintf("X-RateLimit-Reset: %d\n", fakeclock.Start.Unix()+seconds)
}

func TestADecisionsHeadersAndBody(t *testing.T) {
	s := newOpenSite(t)
	const call = `{"key":"k","policy":"api"}`
	s.check(call).is(200, "X-RateLimit-Limit: 2\n", "X-RateLimit-Remaining: 1\n", resetAt(60),
		`RateLimit-Policy: "api";q=2;w=60`+"\n", `RateLimit: "api";r=1;t=60`+"\n", "Content-Type: application/json",
		`{"allowed":true,"limit":2,"remaining":1,"wait_ms":0,"reset_ms":60000,"position":1}`).lacks("Retry-After")
	s.clock.Advance(20500 * time.Millisecond)
	// More quota comes when the first call leaves the window, well before the reset.
	s.check(call).is(200, `RateLimit: "api";r=0;t=40`+"\n", resetAt(81))
	s.check(call).is(429, "Retry-After: 40\n", `RateLimit: "api";r=0;t=40`+"\n",
		`{"allowed":false,"limit":2,"remaining":0,"wait_ms":39500,"reset_ms":60000,"position":1,`+
			`"error":"rate_limited","message":"Too many requests. Try again in 40 s.","retry_after":40}`)
	s.check(`{"key":"new","policy":"api","cost":3}`).is(429, `"wait_ms":-1`, `"retry_after":null}`, `;r=2;t=0`).lacks("Retry-After")
}

func TestEachKindOfLimitInTheHeaders(t *testing.T) {
	s := newOpenSite(t)
	for fields, want := range map[string][2]string{
		`"limit":"THROTTLE 20 1/5s","cost":3`:                                     {`q=20;w=100`, `r=17;t=5`},
		`"limit":"LEAK 5 100 per second"`:                                         {`q=5;w=1`, `r=4;t=1`},
		`"limit":"SLIDE 10 1m","buckets":1,"cost":2.0`:                            {`q=10;w=60`, `r=8;t=90`},
		`"limit":"WINDOW 5 month","tz":"Europe/Paris","from":"2020-01-05"`:        {`q=5;w=2592000`, `r=4;t=82800`},
		`"limit":"ACQUIRE 3 30s","id":"job"`:                                      {`q=3;qu="concurrent-requests"`, `r=2;t=30`},
		`"limit":"WINDOW 1e15 1h","cost":0,"peek":false,"id":null,"buckets":null`: {`q=999999999999999;w=3600`, `r=999999999999999;t=0`},
	} {
		s.check(`{"key":"k",`+fields+`}`).is(200, `RateLimit-Policy: "default";`+want[0]+"\n", `RateLimit: "default";`+want[1]+"\n").lacks("position")
	}
}

func TestOptionsAndChains(t *testing.T) {
	s := newOpenSite(t)
	with := func(options string) reply { return s.check(`{"key":"k","limit":"SLIDE 5 1m",` + options + `}`) }
	with(`"peek":true`).is(200, `"remaining":5`)
	with(`"cost":9,"force":true`).is(200, `"remaining":0`)
	with(`"cost":6,"refund":true`).is(200, `"remaining":2`)
	with(`"clear":true`).is(200, `"remaining":5`)
	for range 2 {
		with(`"id":"once"`).is(200, `RateLimit: "default";r=4;t=60`)
	}

	const chain = `"all":[{"key":"a","limit":"SLIDE 10 1h","cost":4},{"key":"b","policy":"api"}]`
	for range 2 {
		s.check(`{"id":"once",`+chain+`}`).is(200, `RateLimit: "api";r=1`, `"position":2`)
	}
	s.check(`{"peek":true,`+chain+`}`).is(200, `"remaining":1`)
	s.check(`{`+chain+`}`).is(200, `"remaining":0`)
	s.check(`{`+chain+`}`).is(429, `RateLimit: "default";r=2`, "Retry-After: 3600", `"position":1`)
	// Words of the grammar are keys like any other.
	s.check(`{"key":"AND","limit":"SLIDE 5 1m","id":"PEEK"}`).is(200, `"remaining":4`)
}

func TestLimitsThatAreNotEnforcedAddNoHeaders(t *testing.T) {
	s := newOpenSite(t)
	for range 2 {
		s.check(`{"key":"k","policy":"trial"}`).is(200, `"remaining":1`).lacks("RateLimit")
		s.gate("trial").is(200).lacks("RateLimit")
		s.gate("unused").is(200).lacks("RateLimit")
	}
	s.check(`{"all":[{"key":"k","policy":"trial"},{"key":"k","policy":"api"}]}`).is(200, `RateLimit: "api";r=1`)
	s.host.Store.Policies().SetServerMode(policy.Shadow)
	s.check(`{"key":"k","limit":"SLIDE 0 1m"}`).is(200).lacks("RateLimit")
}

func TestBadBodiesGetTheirCause(t *testing.T) {
	s := newOpenSite(t)
	const entry = `{"key":"k","policy":"api"}`
	for body, cause := range map[string]string{
		``:                                      "the body is empty",
		`key=k`:                                 "invalid body",
		`[]`:                                    "must be an object",
		`null`:                                  `"key" is missing`,
		entry + entry:                           "after top-level value",
		`{"key":"k","policy":"api","cots":1}`:   `unknown field "cots"`,
		`{"key":42,"policy":"api"}`:             `"key" must be a string`,
		`{"key":"k","policy":"api","peek":1}`:   `"peek" must be true or false`,
		`{"key":"k","policy":"api","cost":[]}`:  `"cost" must be a number`,
		`{"key":"k","policy":"api","cost":-1}`:  "use REFUND",
		`{"key":"k","policy":"api","cost":1.5}`: `invalid cost "1.5"`,
		`{"key":"k","policy":"api","peek":true,"force":true}`:        "exclude each other",
		"{\"key\":\"\xff\",\"policy\":\"api\"}":                      "invalid UTF-8",
		`{"key":"k"}`:                                                `give either "policy"`,
		`{"key":"k","policy":"api","limit":"SLIDE 1 1"}`:             `give either "policy"`,
		`{"key":"k","limit":" "}`:                                    "a limit is missing",
		`{"key":"k","limit":"SLIDE 1 1M"}`:                           "minute or month",
		`{"key":"k","limit":"SLIDE 1 1 ID","peek":true}`:             "ID needs a value",
		`{"key":"k","limit":"SLIDE 1 1 AND SLIDE 1 2"}`:              "takes one limit",
		`{"key":"k","policy":"jobs"}`:                                "needs an ID",
		`{"all":[]}`:                                                 "1 to 16",
		`{"all":[` + strings.Repeat(entry+",", 16) + `{}]}`:          "1 to 16",
		`{"all":[` + entry + `,{"all":[]}]}`:                         `entry 2 of "all": "all" cannot be nested`,
		`{"all":[` + entry + `],"cost":2}`:                           `beside "all"`,
		`{"all":[` + entry + `,` + entry + `]}`:                      "the same state",
		`{"policy":"api","key":"` + strings.Repeat("k", 4097) + `"}`: "longer than 4 KiB",
	} {
		quoted, err := json.Marshal(cause)
		s.must(err)
		s.check(body).is(400, `"error":"bad_request"`, string(quoted[1:len(quoted)-1]))
	}
	s.check(`{"key":"k","policy":"<b>"}`).is(404, `"error":"unknown_policy"`).lacks("<b>")
	s.check(entry+strings.Repeat(" ", maxBodySize)).is(413, "64 KiB")
	s.get("/v1/check").is(405, "Allow: POST")
	s.get("/metrics").is(200, `limitd_keys{db="0"} 0`, `limitd_http_requests_total{endpoint="check",outcome="too_large"} 1`)
}

func TestWhenLimitdCannotDecide(t *testing.T) {
	for _, fail := range []func(*node.Node){
		func(h *node.Node) { h.SetLoading(true) },
		func(h *node.Node) { h.Store.SetMaxMemory(1) },
	} {
		s := newOpenSite(t)
		fail(s.host)
		s.check(`{"key":"k","policy":"api"}`).is(503, `"error":"unavailable"`, "Retry-After: 1")
		s.gate("api").is(200).lacks("RateLimit")
		s.gate("keyed").is(403, `"error":"unavailable"`, "Retry-After: 1")
		s.get("/metrics").is(200, `limitd_http_requests_total{endpoint="gate",outcome="unavailable"} 2`)
	}
}

func TestPasswords(t *testing.T) {
	const call = `{"key":"k","policy":"api","peek":true}`
	s := newTestSite(t, node.Passwords{User: "secret", Admin: "root"}, Options{})
	for _, header := range []string{"X-Limitd-Password: secret", "Authorization: bearer secret", "Authorization: Basic OnNlY3JldA==", "X-Limitd-Password: root"} {
		s.check(call, header).is(200)
	}
	for _, header := range []string{"Accept: */*", "X-Limitd-Password: ", "Authorization: Bearer wrong", "Authorization: secret"} {
		s.check(call, header).is(401, "WWW-Authenticate: Bearer")
		s.gate("nothing", header).is(401)
	}
	s.gate("api", "Authorization: Bearer the end user's", "X-Limitd-Password: secret").is(200)
	for _, path := range []string{"/", "/status.json"} {
		s.get(path, "X-Limitd-Password: secret").is(401, "WWW-Authenticate: Basic")
		s.get(path, "X-Limitd-Password: root", "Host: limitd.example").is(200)
	}
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		s.get(path).is(200)
	}

	s = newTestSite(t, node.Passwords{User: "secret"}, Options{OpenGate: true})
	s.gate("api").is(200)
	s.check(call).is(401)
	s.get("/").is(401)
	s.get("/", "X-Limitd-Password: secret").is(200)

	s = newTestSite(t, node.Passwords{Admin: "root"}, Options{})
	s.check(call).is(200)
	s.get("/status.json").is(401)
	s.get("/status.json", "X-Limitd-Password: root").is(200)
}

func TestWebPagesAreKeptOut(t *testing.T) {
	s := newOpenSite(t)
	const call = `{"key":"k","policy":"api"}`
	s.check(call, "Origin: https://other.example").is(403)
	s.check(call, "Origin: null").is(403)
	s.check(call, "Origin: http://rebound.example:9379", "Host: rebound.example:9379").is(403)
	s.send(http.MethodOptions, "/v1/check", "", "Origin: https://other.example").is(405).lacks("Access-Control")
	s.check(call, "Host: limitd:9379").is(200, `"remaining":1`)

	for _, host := range []string{"rebound.example:9379", "localhost.example", "127.0.0.1.example:9379", ""} {
		s.get("/status.json", "Host: "+host).is(403)
	}
	for _, host := range []string{"localhost:9379", "192.0.2.7", "[::1]:9379"} {
		s.get("/status.json", "Host: "+host).is(200, "Cross-Origin-Resource-Policy: same-origin", "frame-ancestors 'none'")
	}
}

func TestOnlyHalfASurrogatePairIsRefused(t *testing.T) {
	for key, refused := range map[string]bool{
		`\ud83d\ude00`: false, `\uD83D\uDE00`: false, `\\ud800`: false, `\ud7ff`: false, `\ufffd`: false,
		`\ud800`: true, `a\uDC80b`: true, `\ude00\ud83d`: true, `\\\ud800`: true, `\ud83d\ud83d\ude00`: true,
	} {
		if _, err := parseCheck([]byte(`{"key":"` + key + `","policy":"api"}`)); (err != nil) != refused {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

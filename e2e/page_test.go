package e2e

import (
	"context"
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

var screenshots = flag.String("screenshots", "", "an absolute `directory` in which to keep pictures of the status page, after half a minute of traffic")

const markupKey = `<img src=x onerror="document.title='run'">`

const pagePolicies = `
policies:
  api:
    limits: [THROTTLE 20 10/s, WINDOW 100000 month]
    overrides: {"user:7": [THROTTLE 200 100/s]}
  login: {limits: [SLIDE 5 15m]}
  search: {limits: [SLIDE 60 10s], mode: shadow}
  exports: {limits: [LEAK 10 1/m], mode: off}
`

// browse runs a script of the node folder, which drives Chromium and fails if a check does.
func browse(t *testing.T, script string, args ...string) *exec.Cmd {
	cmd := nodeProgram(t, append([]string{script}, args...)...)
	cmd.Env = append(os.Environ(), "CHROMIUM="+need(t, "chromium"))
	return cmd
}

func expectPass(t *testing.T, browser *process) {
	t.Helper()
	if browser.exitCode() != 0 {
		t.Fatal("the browser's checks failed")
	}
}

// sendTraffic plays many modest users and a few greedy ones until ctx ends.
func sendTraffic(ctx context.Context, c client, oddKey string) {
	random := rand.New(rand.NewPCG(1, 2))
	for tick := 0.0; ctx.Err() == nil; tick++ {
		batch := c.Pipeline()
		send := func(times float64, key, policy string) {
			for range int(times + random.Float64()) {
				batch.Do(ctx, "LIMIT", strings.Replace(key, "*", strconv.Itoa(1000+random.IntN(2000)), 1), policy)
			}
		}
		send(40+8*math.Sin(tick/70), "user:*", "api")
		send(3+16*math.Exp(-(tick-360)*(tick-360)/3600), "user:42", "api")
		send(9, "user:*", "search")
		send(5+2*math.Sin(tick/40), "partner:crawler", "search")
		send(1, "user:*", "login")
		send(0.4, "ip:203.0.113.9", "login")
		send(0.3, oddKey, "login")
		send(0.2, "user:*", "exports")
		_, _ = batch.Exec(ctx) // the page is what is checked
		time.Sleep(50 * time.Millisecond)
	}
}

func TestTheStatusPageUnderLiveTraffic(t *testing.T) {
	dir, oddKey := t.TempDir(), markupKey
	if *screenshots != "" {
		oddKey = "zoë@example.com" // the manual's picture is no place for markup
	}
	s := startLimitd(t, "--admin-password", "root", "--max-memory", "64mb", "--data-dir", filepath.Join(dir, "data"),
		"--policies", writeFile(t, filepath.Join(dir, "policies.yaml"), pagePolicies))
	browser := startProcess(t, browse(t, "status-page.js", s.httpAddr, oddKey, *screenshots))
	browser.awaitLog("the empty page is right")

	// The page's own first command must work.
	curl := browser.awaitLog(`first request: (.*)\n`)[1]
	expectAll(t, expectSuccess(t, "sh", "-c", curl), "200 OK", `"allowed":true`)

	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	traffic.Go(func() { sendTraffic(ctx, s.client(), oddKey) })
	browser.awaitLog("the live page is right")
	if *screenshots != "" {
		time.Sleep(waitLimit / 2)
		browser.awaitLog("the pictures are taken")
	}
	connect(t, redis.Options{Addr: s.addr, Username: "admin", Password: "root"}).expect("CONFIG SET mode shadow", "OK")
	browser.awaitLog("the notice is right")
	stop()
	traffic.Wait()
	s.stop(syscall.SIGTERM)
	expectPass(t, browser)
}

func TestOtherSitesInTheOperatorsBrowser(t *testing.T) {
	s := startLimitd(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>another site</title>") // the browser reports a failure
	}))
	defer other.Close()
	expectPass(t, startProcess(t, browse(t, "other-site.js", s.httpAddr, other.URL)))
	s.client().expect("DBSIZE", "0")
	// The requests did arrive, so it is limitd that refused them.
	_, metrics := s.get("/metrics")
	expectAll(t, metrics, `limitd_http_requests_total{endpoint="check",outcome="forbidden"} 4`+"\n")
}

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// gatePassword is the placeholder in the shipped files.
const gatePassword = "change-me"

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// edit replaces each old text, which must be there, by the new one after it.
func edit(t testing.TB, text string, oldAndNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldAndNew); i += 2 {
		expectAll(t, text, oldAndNew[i])
	}
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

// freeze makes a process hang, with its ports open, until a SIGCONT.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(p.t, err)
}

// visitor is an end user with a loopback address of their own.
type visitor struct {
	t       *testing.T
	address string
	site    string
}

// send returns the status, the headers in lower case, and the body. Each header is "Name: value".
func (v visitor) send(method, path, body string, headers ...string) string {
	request, err := http.NewRequestWithContext(v.t.Context(), method, "http://"+v.site+path, strings.NewReader(body))
	must(v.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(v.address)}}
	client := http.Client{Timeout: waitLimit, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var head strings.Builder
	must(v.t, response.Header.Write(&head))
	text, err := io.ReadAll(response.Body)
	must(v.t, err)
	return fmt.Sprintf("status %d\n%s\n%s", response.StatusCode, strings.ToLower(strings.ReplaceAll(head.String(), "\r", "")), text)
}

func (v visitor) get(path string, headers ...string) string {
	return v.send(http.MethodGet, path, "", headers...)
}

// awaitSite waits until something other than a 404 is served, at the cost of an address of its own.
func awaitSite(t *testing.T, site string) {
	eventually(t, site+" answered", func() bool {
		return regexp.MustCompile(`^status [25]`).MatchString(visitor{t, "127.0.0.9", site}.get("/"))
	})
}

// expectDenial checks a denial by SLIDE with a window of an hour.
func expectDenial(t *testing.T, reply string) {
	t.Helper()
	expectAll(t, reply, "status 429", `"error":"rate_limited"`)
	if !regexp.MustCompile(`\nretry-after: (3600|35\d\d)\n`).MatchString(reply) {
		t.Errorf("Retry-After is not about an hour:\n%s", reply)
	}
}

// variant is a change to the shipped files that the manual describes.
type variant int

const (
	asShipped variant = iota
	failClosed
	behindBalancer
)

const balancer = "127.0.0.7"

// proxySetup is where a shipped file's addresses are moved to.
type proxySetup struct {
	dir, site, limitd, application string
	variant
}

func (p proxySetup) shipped(t *testing.T, path string, oldAndNew ...string) string {
	return edit(t, readFile(t, "../deploy/"+path), append(oldAndNew, "127.0.0.1:9379", p.limitd, "127.0.0.1:3000", p.application)...)
}

func nginxCommand(t *testing.T, p proxySetup) *exec.Cmd {
	site := p.shipped(t, "nginx/limitd.conf", "listen 8080;", "listen "+p.site+";",
		"auth_request /_limitd;", "auth_request /_limitd; deny 127.0.0.8;")
	if p.variant == failClosed {
		site = edit(t, site, "return 204;", "return 500;")
	}
	config := "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";"
	}
	return exec.Command(need(t, "nginx"), "-p", p.dir, "-e", "stderr", "-c", writeFile(t, filepath.Join(p.dir, "nginx.conf"), config+"\n"+site+"}"))
}

func caddyCommand(t *testing.T, p proxySetup) *exec.Cmd {
	config := "{\n\tadmin off\n\tauto_https off\n\tdefault_bind 127.0.0.1\n}\n" + p.shipped(t, "caddy/Caddyfile", ":8080", ":"+port(p.site))
	switch p.variant {
	case failClosed:
		config = config[:strings.Index(config, "handle_errors")] + "\n}\n"
	case behindBalancer:
		config = edit(t, config, "method GET", "method GET\ntrusted_proxies "+balancer)
	}
	return exec.Command(need(t, "caddy"), "run", "--adapter", "caddyfile", "--config", writeFile(t, filepath.Join(p.dir, "Caddyfile"), config))
}

func traefikCommand(t *testing.T, p proxySetup) *exec.Cmd {
	inner := "127.0.0.1:" + freePort(t)
	routes := p.shipped(t, "traefik/routes.yaml", "127.0.0.1:9380", inner)
	if p.variant == failClosed {
		routes = edit(t, routes, "service: limitd-or-allow", "service: limitd")
	}
	static := readFile(t, "../deploy/traefik/traefik.yaml")
	if p.variant == behindBalancer {
		routes = edit(t, routes, "trustForwardHeader: false", "trustForwardHeader: true")
		static = edit(t, static, "asDefault: true", "asDefault: true\n    forwardedHeaders: {trustedIPs: ["+balancer+"]}")
	}
	static = edit(t, static, ":8080", p.site, "127.0.0.1:9380", inner,
		"/etc/traefik/routes.yaml", writeFile(t, filepath.Join(p.dir, "routes.yaml"), routes))
	static += "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"
	return exec.Command(need(t, "traefik"), "--configFile", writeFile(t, filepath.Join(p.dir, "traefik.yaml"), static))
}

// proxied is an application behind a real proxy that asks a real limitd.
type proxied struct {
	t      *testing.T
	limitd *server
	site   string
	// failures counts the requests that the application dropped.
	failures atomic.Int32
}

func forEachProxy(t *testing.T, policy string, v variant, test func(*testing.T, *proxied)) {
	for name, command := range map[string]func(*testing.T, proxySetup) *exec.Cmd{"nginx": nginxCommand, "caddy": caddyCommand, "traefik": traefikCommand} {
		t.Run(name, func(t *testing.T) {
			p, dir := &proxied{t: t}, t.TempDir()
			application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body) // the test looks at what came
				if r.URL.Path == "/fail" {
					p.failures.Add(1)
					panic(http.ErrAbortHandler)
				}
				w.Header().Set("Connection", "close") // so that no proxy takes /fail for a stale connection
				fmt.Fprintf(w, "application: %s %s %d bytes, password %s", r.Method, r.RequestURI, len(body), cmp.Or(r.Header.Get("X-Limitd-Password"), "unseen"))
			}))
			defer application.Close()
			p.limitd = startLimitd(t, "--password", gatePassword, "--trusted-proxies", balancer,
				"--policies", writeFile(t, filepath.Join(dir, "policies.yaml"), "policies:\n  api: "+policy))
			p.site = "127.0.0.1:" + freePort(t)
			cmd := command(t, proxySetup{dir, p.site, p.limitd.httpAddr, application.Listener.Addr().String(), v})
			cmd.Env = []string{"HOME=" + dir, "LIMITD_PASSWORD=" + gatePassword}
			startProcess(t, cmd)
			awaitSite(t, p.site)
			test(t, p)
		})
	}
}

func (p *proxied) from(address string) visitor { return visitor{p.t, address, p.site} }

func TestProxiesLimitByAddressAndFailOpen(t *testing.T) {
	forEachProxy(t, "{limits: [SLIDE 2 1h]}", asShipped, func(t *testing.T, p *proxied) {
		user, upload := p.from("127.0.0.2"), strings.Repeat("x", 100_000)
		const uploaded = "application: POST /a?b=c 100000 bytes, password unseen"
		first := user.send(http.MethodPost, "/a?b=c", upload, "Authorization: Bearer the-users-own", "Origin: https://app.example")
		expectAll(t, first, "status 200", uploaded)
		if !strings.HasSuffix(t.Name(), "traefik") { // which cannot pass them on
			expectAll(t, first, "x-ratelimit-remaining: 1\n", `ratelimit-policy: "api";q=2;w=3600`, `ratelimit: "api";r=1;t=3600`)
		}
		expectAll(t, user.get("/"), "status 200")
		denial := user.send(http.MethodPost, "/a", upload)
		expectDenial(t, denial)
		expectAll(t, denial, "x-ratelimit-limit: 2\n", "x-ratelimit-remaining: 0\n", `ratelimit: "api";r=0;`)

		for _, forged := range [][]string{
			{"X-Forwarded-For: 203.0.113.1"},
			{"X-Forwarded-For: 203.0.113.2, 127.0.0.1", "X-Forwarded-For: 203.0.113.3", "X-Real-IP: 203.0.113.4", "Forwarded: for=203.0.113.5"},
			{"X-Forwarded-For: nonsense,"},
			{"Connection: X-Forwarded-For, X-Limitd-Password", "X-Limitd-Password: wrong"},
		} {
			expectDenial(t, user.get("/", forged...))
		}
		other := p.from("127.0.0.3")
		expectAll(t, other.get("/"), "status 200")
		expectAll(t, other.get("/fail"), "status 502")
		if p.failures.Load() != 1 {
			t.Errorf("a failed request reached the application %d times", p.failures.Load())
		}
		if strings.HasSuffix(t.Name(), "nginx") {
			expectAll(t, p.from("127.0.0.8").get("/"), "status 403")
		}

		p.limitd.freeze()
		expectAll(t, user.send(http.MethodPost, "/a?b=c", upload), "status 200", uploaded)
		p.limitd.signal(syscall.SIGCONT)
		expectDenial(t, user.get("/"))
		p.limitd.stop(syscall.SIGTERM)
		expectAll(t, user.send(http.MethodPost, "/a?b=c", upload), "status 200", uploaded)
	})
}

func TestProxiesLimitByHeaderAndFailClosed(t *testing.T) {
	forEachProxy(t, "{limits: [SLIDE 1 1h], gate: {key: header X-API-Key}}", failClosed, func(t *testing.T, p *proxied) {
		user := p.from("127.0.0.2")
		expectAll(t, user.get("/", "X-API-Key: one"), "status 200")
		expectDenial(t, p.from("127.0.0.3").get("/", "X-API-Key: one"))
		expectAll(t, user.get("/", "X-API-Key: ip:127.0.0.2"), "status 200")
		expectAll(t, user.get("/"), "status 200")
		expectDenial(t, user.get("/"))
		p.limitd.stop(syscall.SIGTERM)
		expectAll(t, user.get("/", "X-API-Key: two"), "status 50")
	})
}

func TestProxiesWaitForATurnAndPassNoBadInput(t *testing.T) {
	forEachProxy(t, "{limits: [LEAK 5 1/300ms], gate: {key: header X-API-Key}}", asShipped, func(t *testing.T, p *proxied) {
		user, start := p.from("127.0.0.2"), time.Now()
		for range 3 {
			expectAll(t, user.get("/"), "status 200")
		}
		if elapsed := time.Since(start); elapsed < 600*time.Millisecond {
			t.Errorf("three turns came within %s", elapsed)
		}
		for _, headers := range [][]string{
			{"X-API-Key: " + strings.Repeat("k", 5000)}, {"X-API-Key: a", "X-API-Key: b"}, {"X-Padding: " + strings.Repeat("x", 100_000)},
		} {
			if reply := user.get("/", headers...); !regexp.MustCompile(`^status (400|431|500)`).MatchString(reply) {
				t.Errorf("bad input got:\n%s", reply)
			}
		}
	})
}

func TestProxiesBehindALoadBalancer(t *testing.T) {
	forEachProxy(t, "{limits: [SLIDE 1 1h]}", behindBalancer, func(t *testing.T, p *proxied) {
		expectAll(t, p.from(balancer).get("/", "X-Forwarded-For: 192.0.2.1"), "status 200")
		expectAll(t, p.from(balancer).get("/", "X-Forwarded-For: 192.0.2.2"), "status 200")
		expectDenial(t, p.from(balancer).get("/", "X-Forwarded-For: 203.0.113.1, 192.0.2.1"))
		expectAll(t, p.from("127.0.0.2").get("/", "X-Forwarded-For: 192.0.2.1"), "status 200")
	})
}

func TestTheGatesFlags(t *testing.T) {
	expectRefusal(t, "is not an address or a range", "--trusted-proxies", "10.0.0.0/33")
	expectRefusal(t, "at least 4", "--max-http-clients", "0")
	s := startLimitd(t, "--password", "secret", "--gate-no-auth", "--trusted-proxies", "10.0.0.0/8, 192.0.2.7", "--policies", "../deploy/policies.yaml")
	proxy := visitor{t, "127.0.0.1", s.httpAddr}
	expectAll(t, proxy.get("/v1/gate/api", "X-Forwarded-For: 203.0.113.1, 198.51.100.1, 192.0.2.7, 10.1.1.1"), "status 200")
	const call = `{"key":"ip:198.51.100.1","limit":"SLIDE 1 1h"}`
	expectAll(t, proxy.send(http.MethodPost, "/v1/check", call), "status 401")
	connect(t, redis.Options{Addr: s.addr, Password: "secret"}).expect("KEYS *", "[ip:198.51.100.1]")
}

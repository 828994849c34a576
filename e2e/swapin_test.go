package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// onEachServer runs a check on a real Redis, which shows that it is fair, and then on limitd and on an edge.
// Libraries hide errors and allow the request, so limitd must also have known every command.
func onEachServer(t *testing.T, check func(t *testing.T, addr string)) {
	t.Run("redis", func(t *testing.T) { check(t, startRedis(t)) })
	t.Run("limitd", func(t *testing.T) {
		s := startLimitd(t)
		check(t, s.addr)
		expectAll(t, s.client().do("INFO stats"), "unsupported_commands:0\r\n")
	})
	t.Run("edge", func(t *testing.T) { check(t, startLimitd(t, "--upstream", startLimitd(t).addr).addr) })
}

func TestUnchangedLibraries(t *testing.T) {
	python := cmp.Or(os.Getenv("SWAPIN_PYTHON"), "python3")
	goDriver := filepath.Join(t.TempDir(), "driver")
	for _, driver := range []struct {
		name string
		// prepare succeeds if the libraries are there.
		prepare, command []string
		cases            int
	}{
		{"node", []string{"node", "-e", "require('./swapin/node/node_modules/ioredis')"}, []string{"node", "swapin/node/run.js"}, 6},
		{"python", []string{python, "-c", "import limits, redis"}, []string{python, "swapin/python/run.py"}, 4},
		{"go", []string{"go", "build", "-o", goDriver, "./swapin/go"}, []string{goDriver}, 2},
		{"ruby", []string{"ruby", "-e", "gem 'rack-attack'; gem 'redis'"}, []string{"ruby", "swapin/ruby/rack-attack.rb"}, 1},
		{"php", []string{"php", "--ri", "redis"}, []string{"php", "swapin/php/phpredis.php"}, 1},
	} {
		t.Run(driver.name, func(t *testing.T) {
			t.Parallel()
			if output, err := exec.Command(driver.prepare[0], driver.prepare[1:]...).CombinedOutput(); err != nil {
				missing(t, fmt.Errorf("%q: %w\n%s", driver.prepare, err, output))
			}
			onEachServer(t, func(t *testing.T, addr string) {
				output, code := run(t, driver.command[0], append(driver.command[1:], port(addr))...)
				if code != 0 || strings.Count("\n"+output, "\nok ") != driver.cases {
					t.Errorf("exit code %d, want %d cases to pass", code, driver.cases)
				}
			})
		})
	}
}

const traefikRoutes = `http:
  routers:
    site: {rule: "PathPrefix(` + "`/`" + `)", service: site, middlewares: [limit]}
  services:
    site: {loadBalancer: {servers: [{url: %q}]}}
  middlewares:
    limit:
      rateLimit:
        average: 1
        period: 1m
        burst: 5
        sourceCriterion: {requestHeaderName: X-User}
        redis: {endpoints: [%q]}
`

func TestTraefiksRedisLimiter(t *testing.T) {
	traefik := need(t, "traefik")
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer site.Close()
	onEachServer(t, func(t *testing.T, addr string) {
		routes := writeFile(t, filepath.Join(t.TempDir(), "routes.yml"), fmt.Sprintf(traefikRoutes, site.URL, addr))
		status := func(proxy, user string) int {
			request, err := http.NewRequest(http.MethodGet, "http://"+proxy, nil)
			must(t, err)
			request.Header.Set("X-User", user)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return 0
			}
			defer response.Body.Close()
			return response.StatusCode
		}
		// Two proxies share one limit only if it is in the server.
		var proxies [2]string
		for i := range proxies {
			proxies[i] = "127.0.0.1:" + freePort(t)
			startProcess(t, exec.Command(traefik, "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
				"--entryPoints.web.address="+proxies[i], "--providers.file.filename="+routes))
			eventually(t, "Traefik served", func() bool { return status(proxies[i], "probe") == http.StatusOK })
		}
		var got []int
		for i := range 8 {
			got = append(got, status(proxies[i%2], "alice"))
		}
		must(t, connect(t, redis.Options{Addr: addr}).ScriptFlush(t.Context()).Err())
		got = append(got, status(proxies[0], "alice"), status(proxies[1], "bob"))
		if want := []int{200, 200, 200, 200, 200, 429, 429, 429, 429, 200}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

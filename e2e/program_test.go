package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestWrongSettingsStopTheStart(t *testing.T) {
	empty := writeFile(t, filepath.Join(t.TempDir(), "empty"), "\n")
	expectRefusal(t, "set --password", "--listen", ":0")
	expectRefusal(t, "set --password", "--http", "0.0.0.0:0", "--admin-password", "secret")
	expectRefusal(t, "is empty", "--password-file", empty)
	expectRefusal(t, "not both", "--password-file", empty, "--password", "secret")
	expectRefusal(t, "must differ", "--password", "secret", "--admin-password", "secret")
	expectRefusal(t, "such as 512mb", "--max-memory", "lots")
	expectRefusal(t, "refuse or evict", "--when-full", "panic")
	expectRefusal(t, "both --tls-cert and --tls-key", "--tls-cert", empty)
	expectRefusal(t, "is not an address", "--listen", "6379")
	expectRefusal(t, "is in use", "--listen", startLimitd(t).addr)
	expectRefusal(t, "the file is empty", "--policies", empty)
	expectRefusal(t, `unexpected argument "serve"`, "serve")
}

func TestPasswordsFromTheEnvironmentAndAFile(t *testing.T) {
	t.Setenv("LIMITD_PASSWORD", "secret")
	s := startLimitd(t, "--admin-password-file", writeFile(t, filepath.Join(t.TempDir(), "admin"), "\ufeffother secret\r\n"))
	s.client().expect("PING", "NOAUTH")
	connect(t, redis.Options{Addr: s.addr, Password: "secret"}).expect("FLUSHALL", "NOPERM")
	connect(t, redis.Options{Addr: s.addr, Username: "admin", Password: "other secret"}).expect("FLUSHALL", "OK")
	if output, code := run(t, limitdProgram, "ping", "--listen", s.addr); code != 0 || strings.Contains(s.log(), "secret") {
		t.Fatalf("ping: exit code %d, %s", code, output)
	}
}

func TestEachWayToStopExitsZero(t *testing.T) {
	for _, stop := range []func(*server){
		func(s *server) { s.signal(syscall.SIGTERM) },
		func(s *server) { s.signal(syscall.SIGINT) },
		func(s *server) { s.client().expect("SHUTDOWN", "EOF") },
	} {
		s := startLimitd(t)
		s.signal(syscall.SIGHUP)
		s.client().expect("PING", "PONG")
		stop(s)
		if s.exitCode() != 0 {
			t.Errorf("exit code %d", s.exitCode())
		}
		if _, code := run(t, limitdProgram, "ping", "--listen", s.addr); code == 0 {
			t.Error("ping succeeded after the stop")
		}
	}
}

// certificateFlags saves a test server's certificate and key, and returns the flags that name them.
func certificateFlags(t *testing.T, withCertificate *httptest.Server) []string {
	pair, dir := withCertificate.TLS.Certificates[0], t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	save := func(name, kind string, der []byte) string {
		return writeFile(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return []string{"--tls-cert", save("cert", "CERTIFICATE", pair.Certificate[0]), "--tls-key", save("key", "PRIVATE KEY", key)}
}

// tlsFlags saves the certificate of package httptest, which is its own authority.
func tlsFlags(t *testing.T) []string {
	withCertificate := httptest.NewTLSServer(nil)
	defer withCertificate.Close()
	flags := certificateFlags(t, withCertificate)
	authority := writeFile(t, filepath.Join(t.TempDir(), "ca"), readFile(t, flags[1]))
	return slices.Clip(append(flags, "--tls-ca", authority))
}

func TestTLSOnBothPorts(t *testing.T) {
	withCertificate, flags := httptest.NewTLSServer(nil), tlsFlags(t)
	defer withCertificate.Close()
	s := startLimitd(t, flags...)

	// A bad certificate at a reload leaves the good one in use.
	writeFile(t, flags[1], "nonsense")
	s.signal(syscall.SIGHUP)
	s.awaitLog("the old one stays")
	roots := x509.NewCertPool()
	roots.AddCert(withCertificate.Certificate())
	connect(t, redis.Options{Addr: s.addr, TLSConfig: &tls.Config{RootCAs: roots}}).expect("THROTTLE k 1 1", "[1 1 0 0 1000]")
	if reply := s.client().do("PING"); reply == "PONG" {
		t.Error("a plain connection was served")
	}
	response, err := withCertificate.Client().Get("https://" + s.httpAddr + "/readyz")
	must(t, err)
	defer response.Body.Close()
	if output, code := run(t, limitdProgram, append([]string{"ping", "--listen", s.addr}, flags...)...); code != 0 || response.StatusCode != http.StatusOK {
		t.Errorf("/readyz gave %d, and ping %d: %s", response.StatusCode, code, output)
	}
}

func TestMetrics(t *testing.T) {
	s := startLimitd(t, "--password", "secret", "--max-memory", "64mb")
	c := connect(t, redis.Options{Addr: s.addr, Password: "secret"})
	for _, command := range []string{"POLICY SET a SLIDE 1 1h", "POLICY SET b WINDOW 1 year", "POLICY MODE b shadow", "THROTTLE"} {
		c.do("%s", command)
	}
	for range 1000 {
		c.do("LIMIT private-key a")
		c.do("LIMIT private-key b")
	}
	_, metrics := s.get("/metrics")
	expectAll(t, metrics,
		`limitd_decisions_total{algorithm="sliding_log",result="allowed"} 1`+"\n",
		`limitd_decisions_total{algorithm="sliding_log",result="denied"} 999`,
		`limitd_decisions_total{algorithm="fixed_window",result="shadow_denied"} 999`,
		`limitd_policy_decisions_total{policy="a",result="denied"} 999`,
		`limitd_policy_decisions_total{policy="b",result="denied"} 0`,
		`limitd_policy_decisions_total{policy="b",result="shadow_denied"} 999`,
		`limitd_policy_mode{mode="shadow",policy="b"} 1`,
		`limitd_keys{db="0"} 1`, "limitd_memory_max_bytes 6.7108864e+07", "limitd_connections 1\n", `limitd_errors_total{code="ERR"}`,
		`limitd_command_duration_seconds_count{command="limit"}`)
	if strings.Contains(metrics, "private-key") {
		t.Error("a key is in the metrics")
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if status, _ := s.get(path); status != http.StatusOK {
			t.Errorf("%s: %d", path, status)
		}
	}
}

func TestThePolicyFileIsReadAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policies.yaml")
	write := func(limit string) { writeFile(t, path, "policies:\n  api:\n    limits: [SLIDE "+limit+" 1h]\n") }
	write("10")
	s := startLimitd(t, "--policies", path)
	c := s.client()
	c.expect("LIMIT k api", "[1 10 9 ")

	write("20")
	c.expect("POLICY RELOAD", "OK")
	c.expect("LIMIT k api", "[1 20 18 ")
	write("30")
	s.signal(syscall.SIGHUP)
	eventually(t, "SIGHUP took effect", func() bool { return strings.HasPrefix(c.do("LIMIT k api PEEK"), "[1 30 28 ") })
	write("400")
	eventually(t, "the change was seen", func() bool { return strings.HasPrefix(c.do("LIMIT k api PEEK"), "[1 400 398 ") })
	if output, code := run(t, limitdProgram, "check", path); code != 0 {
		t.Errorf("check: exit code %d, %s", code, output)
	}

	write("many")
	const cause = `policies.yaml: line 3: invalid limit "many"`
	expectAll(t, c.do("POLICY RELOAD"), cause)
	c.expect("LIMIT k api PEEK", "[1 400 398 ")
	_, metrics := s.get("/metrics")
	expectAll(t, metrics, "limitd_policy_file_failed 1")
	if output, code := run(t, limitdProgram, "check", path); code != 1 || !strings.Contains(output, cause) {
		t.Errorf("check: exit code %d, %s", code, output)
	}
}

func TestAnEdgeSaysWhereToSave(t *testing.T) {
	startLimitd(t, "--upstream", startLimitd(t).addr).client().expect("SAVE", "ERR SAVE is not allowed on an edge; send it to the upstream")
}

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// succeed runs a program in dir, for as long as a build may take, and returns its output.
func succeed(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need(t, program), args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

// expectMainJob checks a server that has not been used yet, and leaves the key "kept" spent for a day.
func expectMainJob(t *testing.T, s *server, password, version string) {
	t.Helper()
	c := connect(t, redis.Options{Addr: s.addr, Password: password})
	c.expect("THROTTLE user:42 10 1", "[1 10 9 0 1000]")
	c.expect("SLIDE kept 1 24h", "[1 1 0 0 86400000]")

	// Kathmandu is 5 h 45 min ahead of UTC all year.
	const day, offset = 24 * time.Hour, 345 * time.Minute
	before := time.Now()
	reply, err := c.Do(t.Context(), "WINDOW", "zoned", 5, "day", "TZ", "Asia/Kathmandu").Int64Slice()
	must(t, err)
	end := before.Add(offset + time.Duration(reply[4])*time.Millisecond)
	if end.Sub(end.Round(day)).Abs() > time.Since(before)+2*time.Millisecond {
		t.Errorf("a day in Kathmandu ends at %s there", end.UTC().Format(time.TimeOnly))
	}

	user, auth := visitor{t, "127.0.0.1", s.httpAddr}, "Authorization: Bearer "+password
	const call = `{"key":"user:7","limit":"SLIDE 1 1h"}`
	expectAll(t, user.send(http.MethodPost, "/v1/check", call, auth), "status 200", `"allowed":true`)
	expectDenial(t, user.send(http.MethodPost, "/v1/check", call, auth))
	page := user.get("/", auth)
	expectAll(t, page, "status 200", "<title>limitd", "status.js", "status.css")
	for _, file := range regexp.MustCompile(`"([\w/]+\.(?:js|css))"`).FindAllStringSubmatch(page, -1) {
		expectAll(t, user.get("/"+strings.TrimPrefix(file[1], "/"), auth), "status 200")
	}
	expectAll(t, user.get("/status.json", auth), `"user:7"`)
	expectAll(t, user.get("/metrics"), `limitd_build_info{version="`+version+`"} 1`)
}

// startInRoot runs a program that sees only the files under root: no checkout, no Go and no time zones.
func startInRoot(t *testing.T, root string, environment []string, program string, flags ...string) *server {
	cmd := exec.Command(need(t, "unshare"), slices.Concat([]string{"--map-root-user", "--root", root, program}, anyPorts, flags)...)
	cmd.Env = append([]string{}, environment...)
	return awaitReady(startProcess(t, cmd))
}

// release runs deploy/release for this machine alone, and returns the paths of the archive and the package.
func release(t *testing.T, version string) (archive, deb string) {
	need(t, "dpkg-deb")
	dir := t.TempDir()
	succeed(t, ".", "../deploy/release", "v"+version, dir, "linux/"+runtime.GOARCH)
	archive, deb = "limitd_"+version+"_linux_"+runtime.GOARCH+".tar.gz", "limitd_"+version+"_"+runtime.GOARCH+".deb"
	expectAll(t, succeed(t, dir, "sha256sum", "--check", "SHA256SUMS"), archive+": OK", deb+": OK")
	return filepath.Join(dir, archive), filepath.Join(dir, deb)
}

func TestARelease(t *testing.T) {
	archive, candidate := release(t, "1.2.0-rc.1")
	t.Run("archive", func(t *testing.T) {
		root, dir := t.TempDir(), "/"+strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		succeed(t, root, "tar", "-xzf", archive)
		s := startInRoot(t, root, nil, dir+"/limitd", "--policies", dir+"/deploy/policies.yaml")
		expectMainJob(t, s, "", "1.2.0-rc.1")
		s.client().expect("LIMIT k api", "[1 20 19 ")
		expectAll(t, readFile(t, root+dir+"/NOTICES"), "The Go Authors", "==== github.com/hashicorp/raft@", "Mozilla Public License")
		expectLinksResolve(t, root+dir)
	})
	t.Run("deb", func(t *testing.T) {
		_, final := release(t, "1.2.0")
		followAPackage(t, candidate, final)
	})
}

// expectLinksResolve checks that each file which the manual under dir links to is there too.
func expectLinksResolve(t *testing.T, dir string) {
	pages, err := filepath.Glob(dir + "/docs/*.md")
	must(t, err)
	for _, page := range append(pages, dir+"/README.md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(readFile(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			// An anchor is its heading without the punctuation.
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.Join(strings.Split(strings.ReplaceAll(link[2], "-", ""), ""), `\W*`) + `$`)
			if text := readFile(t, target); link[2] != "" && !heading.MatchString(text) {
				t.Errorf("%s: no heading for %s", page, link[0])
			}
		}
	}
}

// followAPackage takes a .deb through its install, upgrade, removal and purge, in a root of its own.
func followAPackage(t *testing.T, older, newer string) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/var/lib/dpkg", 0o755))
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin") // dpkg looks for its helpers there
	dpkg := func(args ...string) string {
		return succeed(t, root, "dpkg", append([]string{"--root", root, "--log", os.DevNull, "--force-not-root", "--force-script-chrootless"}, args...)...)
	}
	const unit, policies, settings = "/lib/systemd/system/limitd.service", "/etc/limitd/policies.yaml", "/etc/limitd/limitd.env"
	const enabled, data = "/etc/systemd/system/multi-user.target.wants/limitd.service", "/var/lib/limitd/SNAPSHOT"
	startService := func() *server {
		setting := func(name string) string {
			return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(readFile(t, root+unit))[1]
		}
		return startInRoot(t, root, strings.Fields(setting("Environment")), setting("ExecStart"))
	}
	expectFiles := func(want ...string) {
		t.Helper()
		for _, path := range []string{"/usr/bin/limitd", unit, policies, settings, enabled, data} {
			if _, err := os.Lstat(root + path); (err == nil) != slices.Contains(want, path) {
				t.Errorf("%s: %v; want just %q", path, err, want)
			}
		}
	}

	dpkg("--install", older)
	expectFiles("/usr/bin/limitd", unit, policies, settings)
	expectAll(t, succeed(t, root, "stat", "--format=%A", root+settings), "-rw-------")
	succeed(t, root, "systemctl", "--root", root, "enable", "limitd")
	s := startService()
	expectMainJob(t, s, "", "1.2.0-rc.1")
	s.client().expect("LIMIT k api", "[1 20 19 ")
	s.stop(syscall.SIGTERM)

	writeFile(t, root+policies, "policies: {mine: {limits: [SLIDE 7 1h]}}\n")
	if output := dpkg("--install", newer); strings.Contains(output, "downgrading") {
		t.Errorf("a release does not come after its candidate:\n%s", output)
	}
	s = startService()
	s.awaitLog(`version=1\.2\.0\n`)
	s.client().expect("SLIDE kept 1 24h", "[0 1 0 ")
	s.client().expect("LIMIT k mine", "[1 7 6 ")
	s.stop(syscall.SIGTERM)

	dpkg("--remove", "limitd")
	expectFiles(policies, settings, enabled, data)
	dpkg("--purge", "limitd")
	expectFiles(data)
}

func TestAReleaseRefusesWrongArguments(t *testing.T) {
	for cause, args := range map[string][]string{
		"usage":          {"1.2.0"},
		"not a version":  {"latest", t.TempDir()},
		"is not empty":   {"1.2.0", "."},
		"is not one of ": {"1.2.0", t.TempDir(), "linux"},
	} {
		need(t, "dpkg-deb")
		if output, code := run(t, "../deploy/release", args...); code != 2 || !strings.Contains(output, cause) {
			t.Errorf("%q: exit code %d, want 2 and %q:\n%s", args, code, cause, output)
		}
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	// The origin is a commit of the files as they are now, without those that git ignores.
	origin, clone, root := t.TempDir(), t.TempDir(), t.TempDir()
	for _, command := range []string{"init", "add --all", "commit --no-gpg-sign --no-verify --message=test", "tag --no-sign v1.2.0"} {
		succeed(t, "..", "git", append([]string{"--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email="}, strings.Fields(command)...)...)
	}
	succeed(t, clone, "git", "clone", origin, ".")
	// As in TestMain, whose compiled packages then serve here too.
	succeed(t, clone, "env", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOBIN="+root, "go", "install", "./cmd/limitd")
	must(t, os.RemoveAll(clone))
	expectMainJob(t, startInRoot(t, root, nil, "/limitd"), "", "v1.2.0")
}

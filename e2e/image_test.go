package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// goImage stands in for the Dockerfile's base, so that no registry is needed. Go itself is mounted.
const goImage = `FROM scratch
COPY busybox /bin/sh
COPY busybox /bin/mkdir
COPY authorities /etc/ssl/certs/ca-certificates.crt
ENV PATH=/goroot/bin:/bin GOCACHE=/gocache GOMODCACHE=/gomodcache GOPROXY=off GOTMPDIR=/gocache
`

func TestTheImage(t *testing.T) {
	if os.Geteuid() != 0 {
		missing(t, errors.New("buildah needs root here"))
	}
	dir := t.TempDir()
	t.Setenv("BUILDAH_ISOLATION", "chroot")
	storage := []string{"--storage-driver", "vfs", "--root", dir + "/storage", "--runroot", dir + "/run"}
	buildah := func(args ...string) string {
		return strings.TrimSpace(succeed(t, "..", "buildah", slices.Concat(storage, args)...))
	}

	base := t.TempDir()
	succeed(t, base, "cp", need(t, "busybox"), "busybox")
	writeFile(t, base+"/authorities", "the base image's authorities")
	buildah("build", "--tag", "go", "--file", writeFile(t, base+"/Containerfile", goImage), base)
	succeed(t, "..", "go", "mod", "download")
	build := []string{"build", "--pull-never", "--format", "docker", "--tag", "limitd", "--build-arg", "GO_IMAGE=localhost/go", "--build-arg", "VERSION=1.2.0"}
	for _, name := range []string{"GOROOT", "GOCACHE", "GOMODCACHE"} {
		build = append(build, "--volume", strings.TrimSpace(succeed(t, "..", "go", "env", name))+":/"+strings.ToLower(name))
	}
	buildah(append(build, ".")...)

	var image struct {
		Docker struct {
			Config struct {
				Entrypoint  []string
				Healthcheck struct{ Test []string }
			}
		}
	}
	must(t, json.Unmarshal([]byte(buildah("inspect", "--type", "image", "limitd")), &image))
	config, container := image.Docker.Config, buildah("from", "--pull-never", "limitd")
	start := func(command []string, environment ...string) *process {
		args := append(slices.Clone(storage), "run")
		for _, variable := range environment {
			args = append(args, "--env", variable)
		}
		return startProcess(t, exec.Command("buildah", slices.Concat(args, []string{container, "--"}, command)...))
	}

	if p := start(config.Entrypoint); p.exitCode() == 0 || !strings.Contains(p.log(), "LIMITD_PASSWORD") {
		t.Fatalf("without a password:\n%s", p.log())
	}

	// The container shares this machine's network, so it keeps to loopback.
	environment := []string{"LIMITD_PASSWORD=secret", "LIMITD_DATA_DIR=/data", "LIMITD_HTTP=127.0.0.1:0", "LIMITD_LISTEN=127.0.0.1:" + freePort(t)}
	healthy := func() bool { return start(config.Healthcheck.Test[1:], environment...).exitCode() == 0 }
	serve := func(use func(*server, client)) {
		s := awaitReady(start(config.Entrypoint, environment...))
		c := connect(t, redis.Options{Addr: s.addr, Password: "secret"})
		pid, err := strconv.Atoi(regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(c.do("INFO server"))[1])
		must(t, err)
		defer func() {
			must(t, syscall.Kill(pid, syscall.SIGTERM))
			if s.exitCode() != 0 {
				t.Errorf("exit code %d after SIGTERM", s.exitCode())
			}
		}()
		use(s, c)
	}
	serve(func(s *server, _ client) {
		s.client().expect("PING", "NOAUTH")
		expectMainJob(t, s, "secret", "1.2.0")
		if !healthy() {
			t.Error("the health check fails")
		}
	})
	if healthy() {
		t.Error("the health check passes with no server")
	}
	serve(func(_ *server, c client) { c.expect("SLIDE kept 1 24h", "[0 1 0 ") })

	root := buildah("mount", container)
	expectAll(t, succeed(t, root, "stat", "--format=owner %u:%g", "data/SNAPSHOT"), "owner 65532:65532")
	expectAll(t, readFile(t, filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")), "the base image's authorities")
}

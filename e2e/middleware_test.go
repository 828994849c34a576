package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// nodeProgram returns the command that runs JavaScript with the packages of the node folder.
func nodeProgram(t *testing.T, args ...string) *exec.Cmd {
	_, err := os.Stat("node/node_modules")
	missing(t, err)
	cmd := exec.Command(need(t, "node"), args...)
	cmd.Dir = "node"
	return cmd
}

func TestTheMiddlewareInTheDocs(t *testing.T) {
	for language, command := range map[string]func(t *testing.T, source string) *exec.Cmd{
		"go": func(t *testing.T, source string) *exec.Cmd {
			program := filepath.Join(t.TempDir(), "application")
			if output, err := exec.Command("go", "build", "-o", program, writeFile(t, program+".go", source)).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			return exec.Command(program)
		},
		"js": func(t *testing.T, source string) *exec.Cmd {
			return nodeProgram(t, "--input-type=module", "--eval", source)
		},
		"python": func(t *testing.T, source string) *exec.Cmd {
			const python = "/usr/bin/python3" // which has Debian's packages
			missing(t, exec.Command(python, "-c", "import flask, urllib3").Run())
			return exec.Command(python, writeFile(t, filepath.Join(t.TempDir(), "application.py"), source))
		},
	} {
		t.Run(language, func(t *testing.T) {
			s := startLimitd(t, "--password", "secret")
			admin := connect(t, redis.Options{Addr: s.addr, Password: "secret"})
			source := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(readFile(t, "../docs/middleware.md"))[1]
			sitePort := freePort(t)
			cmd := command(t, edit(t, source, "127.0.0.1:9379", s.httpAddr, "3000", sitePort))
			cmd.Env = append(os.Environ(), "LIMITD_PASSWORD=secret")
			startProcess(t, cmd)
			user := visitor{t, "127.0.0.2", "127.0.0.1:" + sitePort}
			awaitSite(t, user.site)

			// On a busy machine, the first calls can take longer than the middleware waits.
			eventually(t, "an unknown policy gave 500", func() bool { return regexp.MustCompile(`^status 500`).MatchString(user.get("/")) })
			admin.expect("POLICY SET api SLIDE 2 1h", "OK")
			expectAll(t, user.get("/"), "status 200", "hello")
			expectAll(t, user.get("/login"), "status 200", "hello")
			expectDenial(t, user.get("/", "X-Forwarded-For: 203.0.113.1"))
			expectAll(t, visitor{t, "127.0.0.3", user.site}.get("/"), "status 200")

			for _, fail := range []func(){s.freeze, func() { s.stop(syscall.SIGKILL) }} {
				fail()
				expectAll(t, user.get("/"), "status 200", "hello")
				expectAll(t, user.get("/login"), "status 503")
			}
		})
	}
}

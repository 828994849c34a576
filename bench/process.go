//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"limitd/internal/resp"
)

// product is what a server runs.
type product int

const (
	limitdProduct product = iota
	redisProduct
	valkeyProduct
	// emptyProduct is a net/http server whose handler does nothing.
	emptyProduct
	floorProduct
)

// program is a kind of server, with flags beyond the usual ones.
type program struct {
	product
	flags []string
	// secure has its RESP port speak TLS, and bothCores lets it use the load's core too.
	secure, bothCores bool
}

var (
	limitd = program{}
	redis  = program{product: redisProduct}
	valkey = program{product: valkeyProduct}
)

func (p program) with(flags ...string) program {
	p.flags = slices.Concat(p.flags, flags)
	return p
}

func (p product) String() string { return [...]string{"limitd", "redis", "valkey", "Go", "floor"}[p] }

// process is a running server. Its working directory is its own.
type process struct {
	program
	dir            string
	port, httpPort int
	cmd            *exec.Cmd
	output         bytes.Buffer
	// behind is the servers that do part of its work. Their CPU time counts as its own, and they stop with it.
	behind []*process
}

const startTimeout = 2 * time.Minute

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// start returns a server that is ready. The caller must stop it.
func (b *bench) start(kind program) (p *process, err error) {
	p = &process{program: kind}
	var errs [3]error
	p.dir, errs[0] = os.MkdirTemp(b.dir, kind.String())
	p.port, errs[1] = freePort()
	p.httpPort, errs[2] = freePort()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return p, b.launch(p)
}

func (b *bench) command(p *process) *exec.Cmd {
	itself := func(variable string, port int) *exec.Cmd {
		cmd := exec.Command("/proc/self/exe")
		cmd.Env = append(os.Environ(), variable+"="+loopback(port))
		return cmd
	}
	likeRedis := func(path string) *exec.Cmd {
		port := strconv.Itoa(p.port)
		cmd := exec.Command(path, "--bind", "127.0.0.1", "--port", port, "--save", "", "--maxclients", "15000")
		if p.secure {
			cmd.Args = append(cmd.Args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "no",
				"--tls-cert-file", b.identity(), "--tls-key-file", b.identity())
		}
		return cmd
	}
	switch p.product {
	case redisProduct:
		return likeRedis(b.redis)
	case valkeyProduct:
		return likeRedis(b.valkey)
	case emptyProduct:
		return itself(emptyServerVariable, p.httpPort)
	case floorProduct:
		return itself(floorServerVariable, p.port)
	default:
		cmd := exec.Command(b.limitd, "--listen", loopback(p.port), "--http", loopback(p.httpPort))
		if p.secure {
			cmd.Args = append(cmd.Args, "--tls-cert", b.identity(), "--tls-key", b.identity())
		}
		return cmd
	}
}

// launch runs the server in its directory, and waits until it answers.
func (b *bench) launch(p *process) error {
	p.cmd = b.command(p)
	p.cmd.Args = append(p.cmd.Args, p.flags...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = p.dir, &p.output, &p.output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cores := []int{b.cores.server}
	if p.bothCores {
		cores = append(cores, b.cores.load)
	}
	if err := errors.Join(moveTo(cores...), p.cmd.Start(), moveTo(b.cores.load)); err != nil {
		return err
	}
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		err := p.probe()
		if err == nil {
			return nil
		}
		if state := procField(fmt.Sprintf("/proc/%d/status", p.pid()), "State"); state[0] == 'Z' || time.Since(start) > startTimeout {
			p.stop()
			return fmt.Errorf("%s did not start: %w\n%s", p.program, err, &p.output)
		}
	}
}

// probe returns nil if the server is ready, or answers and depends on others for that.
func (p *process) probe() error {
	hasReadiness := p.product == emptyProduct || p.product == limitdProduct && !p.secure
	if !hasReadiness || slices.Contains(p.flags, "--replicaof") || slices.Contains(p.flags, "--join") {
		_, err := p.do("PING")
		return err
	}
	response, err := http.Get("http://" + loopback(p.httpPort) + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) cpuTime() time.Duration {
	sum := cpuTime(p.pid())
	for _, other := range p.behind {
		sum += cpuTime(other.pid())
	}
	return sum
}

func (p *process) stop() {
	for _, other := range p.behind {
		other.stop()
	}
	_ = p.cmd.Process.Kill() // it may have ended already
	_ = p.cmd.Wait()         // which reports the kill
}

// do sends one command, and returns its reply if that is a number or a string.
func (p *process) do(args ...string) (string, error) {
	conn, err := net.Dial("tcp", loopback(p.port))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if p.secure {
		conn = tls.Client(conn, clientTLS)
	}
	var command resp.Writer
	command.Strings(args...)
	if _, err := conn.Write(command.Buf); err != nil {
		return "", err
	}
	reader := bufio.NewReader(conn)
	line, err := reader.ReadString('\n')
	if err != nil {
		return "", err
	}
	kind, text := line[0], strings.TrimSpace(line[1:])
	if kind == '-' {
		return "", fmt.Errorf("%s: %s", args[0], text)
	}
	if size, _ := strconv.Atoi(text); kind == '$' && size >= 0 {
		bulk := make([]byte, size)
		_, err = io.ReadFull(reader, bulk)
		text = string(bulk)
	}
	return text, err
}

func (p *process) keys() (int, error) {
	reply, err := p.do("DBSIZE")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(reply)
}

// metric reads one sample from limitd's /metrics.
func (p *process) metric(name string) (float64, error) {
	response, err := http.Get("http://" + loopback(p.httpPort) + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindSubmatch(text)
	if match == nil {
		return 0, errors.Join(fmt.Errorf("no metric %s", name), err)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

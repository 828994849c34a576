package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// memoryGroupHome returns the directory in which this process can make a memory cgroup, and the name of such a group's limit.
func memoryGroupHome() (dir, limitFile string, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", "", err
	}
	if v1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); v1 != nil {
		return filepath.Join("/sys/fs/cgroup/memory", string(v1[1])), "memory.limit_in_bytes", nil
	}
	// In version 2 a group with processes can have no limited children, so the new one may have to lie beside it.
	_, path, _ := strings.Cut(strings.TrimSpace(string(own)), "0::")
	for _, parent := range []string{path, filepath.Dir(path)} {
		dir = filepath.Join("/sys/fs/cgroup", parent)
		if controllers, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control")); strings.Contains(string(controllers), "memory") {
			return dir, "memory.max", nil
		}
	}
	return "", "", errors.New("no cgroup offers the memory controller")
}

// newContainer returns the start of a command line whose program the kernel kills if it needs more memory than that.
func newContainer(t *testing.T, bytes int) []string {
	home, limitFile, err := memoryGroupHome()
	missing(t, err)
	group, err := os.MkdirTemp(home, "limitd-e2e")
	missing(t, err)
	t.Cleanup(func() { eventually(t, "the cgroup was removed", func() bool { return os.Remove(group) == nil }) })
	writeFile(t, filepath.Join(group, limitFile), fmt.Sprint(bytes))
	for file, none := range map[string]int{"memory.memsw.limit_in_bytes": bytes, "memory.swap.max": 0} {
		if _, err := os.Stat(filepath.Join(group, file)); err == nil {
			writeFile(t, filepath.Join(group, file), fmt.Sprint(none))
		}
	}
	return afterCommand("echo $$ >" + filepath.Join(group, "cgroup.procs"))
}

// afterCommand returns the start of a command line whose program takes the place of a shell that has run a command.
func afterCommand(command string) []string {
	return []string{"sh", "-c", command + ` && exec "$@"`, "sh"}
}

// startAfter starts limitd in the place of a shell that has run a command.
func startAfter(t *testing.T, command string, flags ...string) *server {
	return startUnder(t, afterCommand(command), flags...)
}

func startUnder(t *testing.T, prefix []string, flags ...string) *server {
	args := slices.Concat(prefix[1:], []string{limitdProgram}, anyPorts, flags)
	return awaitReady(startProcess(t, exec.Command(prefix[0], args...)))
}

// mebibytes returns a figure of the kernel's on the process's memory, such as VmRSS.
func (p *process) mebibytes(name string) int {
	p.t.Helper()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	figure := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if figure == nil {
		p.exitCode()
		p.t.Fatal("the process has ended:", p.cmd.ProcessState)
	}
	kibibytes, _ := strconv.Atoi(string(figure[1]))
	return kibibytes >> 10
}

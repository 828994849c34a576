//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

type cores struct{ server, load int }

// pickCores takes the first and the last core that this process may use, and moves the calling
// goroutine, which makes the load, to the last for good.
func pickCores() (cores, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cores{}, err
	}
	var usable []int
	for core := 0; len(usable) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			usable = append(usable, core)
		}
	}
	if len(usable) < 2 {
		return cores{}, errors.New("two cores are needed")
	}
	runtime.LockOSThread()
	c := cores{usable[0], usable[len(usable)-1]}
	return c, moveTo(c.load)
}

// moveTo confines the calling thread, and the processes that it starts, to some cores.
func moveTo(cores ...int) error {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	return unix.SchedSetaffinity(0, &set)
}

// cpuTime returns the user and system time of all threads of a process.
func cpuTime(pid int) time.Duration {
	const schedulerClock = 2
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t); err != nil {
		return 0
	}
	return time.Duration(t.Nano())
}

func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)( kB)?$`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}

func processorName() string { return procField("/proc/cpuinfo", "model name") }

func residentBytes(pid int) (float64, error) {
	kilobytes, err := strconv.ParseFloat(procField(fmt.Sprintf("/proc/%d/status", pid), "VmRSS"), 64)
	return 1024 * kilobytes, err
}

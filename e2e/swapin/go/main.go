// Command go drives Go limiter libraries: go run . PORT [CASE...]. Every case_*.go file registers its own case.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

var cases = map[string]func(ctx context.Context, addr string) error{}

func run(name, addr string) error {
	f := cases[name]
	if f == nil {
		return fmt.Errorf("no such case")
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- guard(func() error { return f(ctx, addr) }) }()
	select {
	case err := <-done:
		return err
	case <-time.After(10 * time.Second):
		return fmt.Errorf("timed out after 10 s")
	}
}

func main() {
	if len(os.Args) < 2 {
		usage()
	}
	if _, err := strconv.ParseUint(os.Args[1], 10, 16); err != nil {
		usage()
	}
	names := os.Args[2:]
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(cases))
	}
	status := 0
	if len(names) == 0 {
		fmt.Println("FAIL driver: no cases")
		status = 1
	}
	for _, name := range names {
		if err := run(name, "127.0.0.1:"+os.Args[1]); err != nil {
			fmt.Printf("FAIL %s: %s\n", name, strings.Join(strings.Fields(err.Error()), " "))
			status = 1
		} else {
			fmt.Println("ok", name)
		}
	}
	os.Exit(status)
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: go run . PORT [CASE...]")
	os.Exit(2)
}

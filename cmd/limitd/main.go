// Command limitd is a rate-limiter server that speaks the Redis protocol.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
)

// version is set at link time for a release.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return strings.Trim(info.Main.Version, "()")
	}
	return version
}

// usageError is a mistake in the arguments, which exits with status 2.
type usageError struct{ error }

func main() {
	err := run(os.Args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "limitd:", err)
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(args []string) error {
	var command string
	if len(args) > 0 {
		command = args[0]
	}
	switch command {
	case "version", "--version":
		fmt.Println("limitd", buildVersion())
		return nil
	case "help":
		return withOptions([]string{"--help"}, serve)
	case "ping":
		return withOptions(args[1:], ping)
	case "check":
		return check(args[1:])
	case "import":
		return importKeys(args[1:])
	}
	return withOptions(args, serve)
}

func withOptions(args []string, do func(*options) error, moreFlags ...func(*flag.FlagSet)) error {
	o, err := parseOptions(args, moreFlags...)
	if errors.Is(err, flag.ErrHelp) {
		return err
	} else if err != nil {
		return usageError{err}
	}
	return do(o)
}

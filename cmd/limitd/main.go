// Command limitd is a rate-limiter server that speaks the Redis protocol.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/peterbourgon/ff/v3"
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
	if err == nil {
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
	o := &options{}
	flags := o.flagSet()
	for _, define := range moreFlags {
		define(flags)
	}
	err := ff.Parse(flags, args, ff.WithEnvVarPrefix("LIMITD"))
	if errors.Is(err, flag.ErrHelp) {
		printUsage(flags)
		return nil
	}
	if err != nil {
		return usageError{fmt.Errorf("%w (limitd --help lists the flags)", err)}
	}
	if err := cmp.Or(o.check(flags.Args()), o.checkEdge(), o.checkPeering()); err != nil {
		return usageError{err}
	}
	return do(o)
}

//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
)

// progress shows what is going on. On a terminal each message replaces the last.
func progress(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprint(os.Stderr, "\x1b[K", message, "\r")
	} else if message != "" {
		fmt.Fprintln(os.Stderr, "...", message)
	}
}

func printTable(rows [][]string) {
	progress("")
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, "  "+strings.Join(row, "\t"))
	}
	w.Flush()
}

// target is a bound on a figure. The zero value is none.
type target struct{ atLeast, atMost float64 }

// verdict is a figure beside its target.
type verdict struct {
	what, unit string
	value      float64
	target
}

func (v verdict) missed() bool { return v.value < v.atLeast || v.atMost > 0 && v.value > v.atMost }

func (v verdict) row() []string {
	bound, outcome := "", "met"
	switch {
	case v.atLeast > 0:
		bound = fmt.Sprintf("at least %g%s", v.atLeast, v.unit)
	case v.atMost > 0:
		bound = fmt.Sprintf("at most %g%s", v.atMost, v.unit)
	default:
		outcome = ""
	}
	if v.missed() {
		outcome = "MISSED"
	}
	return []string{v.what, fmt.Sprintf("%.4g%s", v.value, v.unit), bound, outcome}
}

func (b *bench) judge(what string, value float64, unit string, t target) {
	b.verdicts = append(b.verdicts, verdict{what, unit, value, t})
}

func (b *bench) summarize() error {
	rows, missed := [][]string{{"figure", "measured", "target", ""}}, 0
	for _, v := range b.verdicts {
		rows = append(rows, v.row())
		if v.missed() {
			missed++
		}
	}
	fmt.Println("\nSummary")
	printTable(rows)
	if missed > 0 {
		return fmt.Errorf("targets missed: %d", missed)
	}
	return nil
}

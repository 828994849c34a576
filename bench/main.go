//go:build linux

// Command bench measures limitd beside a real redis-server, and holds it to its targets.
//
// Each server runs on one core and the load on another. Run it from the repository:
//
//	go run ./bench [-run REGEXP] [-list]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// scenario is a measurement with its targets.
type scenario struct {
	name, about string
	run         func(*bench) error
}

func scenarios() []scenario {
	return slices.Concat(speedScenarios(), latencyScenarios(), surveyScenarios(), deniedScenarios(), httpScenarios(), memoryScenarios(), snapshotScenarios(), swapScenarios(), nodeScenarios(), edgeScenarios())
}

// bench is the settings and the findings of one run.
type bench struct {
	limitd, redis, valkey string
	dir                   string
	rounds                int
	duration              time.Duration
	profile               string
	cores                 cores
	// jobs picks among those of a survey.
	jobs   *regexp.Regexp
	panels []panel
	// setting describes the machine and the other server.
	setting  string
	verdicts []verdict
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if address := os.Getenv(emptyServerVariable); address != "" {
		return serveEmpty(address)
	}
	if address := os.Getenv(floorServerVariable); address != "" {
		return serveFloor(address)
	}
	b := &bench{}
	filter := flag.String("run", "", "run only the scenarios whose names match this `regexp`")
	jobs := flag.String("jobs", "", "time only the rows of a survey whose names match this `regexp`")
	chart := flag.String("chart", "", "draw the comparisons into this SVG `file`")
	list := flag.Bool("list", false, "list the scenarios")
	flag.StringVar(&b.redis, "redis", "redis-server", "the `program` to compare with")
	flag.StringVar(&b.valkey, "valkey", "", "a valkey-server `program` for the survey to compare with too")
	flag.StringVar(&b.limitd, "limitd", "", "the `program` to measure (default: build ./cmd/limitd)")
	flag.IntVar(&b.rounds, "rounds", 5, "how many alternating runs to take the median of")
	flag.DurationVar(&b.duration, "time", time.Second, "the length of a run; those of a survey take a tenth")
	flag.StringVar(&b.profile, "perf", "", "record the first server of each comparison with perf, into this `file`")
	flag.Parse()
	pattern, err := regexp.Compile(*filter)
	if err != nil {
		return err
	}
	if b.jobs, err = regexp.Compile(*jobs); err != nil {
		return err
	}
	chosen := slices.DeleteFunc(scenarios(), func(s scenario) bool { return !pattern.MatchString(s.name) })
	if len(chosen) == 0 || b.rounds < 1 {
		return errors.New("nothing to run; -list shows the scenarios")
	}
	if *list {
		for _, s := range chosen {
			fmt.Printf("%-26s%s\n", s.name, s.about)
		}
		return nil
	}

	if b.dir, err = os.MkdirTemp("", "limitd-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.prepare(); err != nil {
		return err
	}
	for i, s := range chosen {
		fmt.Printf("\n[%d/%d] %s: %s\n", i+1, len(chosen), s.name, s.about)
		if err := s.run(b); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	if *chart != "" {
		err = drawChart(*chart, "Shorter is better. "+b.setting, b.panels)
	}
	return errors.Join(err, b.summarize())
}

func (b *bench) prepare() (err error) {
	redisVersion, err := exec.Command(b.redis, "--version").Output()
	if err != nil {
		return fmt.Errorf("%w; install one with: micromamba create -y -p DIR -c conda-forge redis-server=8.8", err)
	}
	if b.limitd == "" {
		progress("building limitd")
		b.limitd = filepath.Join(b.dir, "limitd")
		build := exec.Command("go", "build", "-o", b.limitd, "limitd/cmd/limitd")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return err
		}
	}
	if err := b.makeIdentity(); err != nil {
		return err
	}
	if b.cores, err = pickCores(); err != nil {
		return err
	}
	b.setting = fmt.Sprintf("%s, %d cores, %s, Redis %s, median of %d runs of %s.", processorName(), runtime.NumCPU(), runtime.Version(),
		regexp.MustCompile(`[0-9.]+`).Find(redisVersion), b.rounds, b.duration)
	fmt.Printf("%s\nThe server is on core %d, and the load on core %d.\n", b.setting, b.cores.server, b.cores.load)
	return nil
}

package commands_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"limitd/server/node"
)

// A transcript is commands with their replies, on a new server whose clock stands still:
//
//	> COMMAND          runs a command. A name before the > picks another connection.
//	REPLY              is its reply, as resptest writes it. ... stands for any text.
//	> COMMAND x3       runs it three times, and the reply is the last one
//	# after 1.5s       lets time pass, in Go's notation
//	# at 2021-01-31T00:00:00Z      lets time pass, or sets the wall clock back, to that time
//	# wall -1h         steps the wall clock alone
//	# any other text   is a comment
func runTranscript(t *testing.T, text string) {
	h := newTestHost(t, node.Passwords{})
	clients := map[string]*testClient{}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		if comment, ok := strings.CutPrefix(lines[i], "# "); ok {
			h.moveClock(comment)
			continue
		} else if lines[i] == "" {
			continue
		}
		match := commandLine.FindStringSubmatch(lines[i])
		if match == nil || i+1 == len(lines) {
			t.Fatalf("expected a command and its reply: %s", lines[i])
		}
		if clients[match[1]] == nil {
			clients[match[1]] = h.connect()
		}
		times := 1
		_, _ = fmt.Sscanf(match[3], " x%d", &times) // it is optional
		for range times - 1 {
			clients[match[1]].do(match[2])
		}
		i++
		clients[match[1]].expect(match[2], lines[i])
	}
}

var commandLine = regexp.MustCompile(`^(\w*)> (.*?)( x\d+)?$`)

func (h *testHost) moveClock(comment string) {
	word, value, _ := strings.Cut(comment, " ")
	var d time.Duration
	var err error
	switch word {
	case "after", "wall":
		d, err = time.ParseDuration(value)
	case "at":
		var at time.Time
		at, err = time.Parse(time.RFC3339, value)
		d = at.Sub(time.UnixMicro(int64(h.Store.Now().Wall)))
	}
	if err != nil {
		h.t.Fatal(err)
	}
	if word == "wall" || d < 0 {
		h.clock.StepWall(d)
	} else {
		h.clock.Advance(d)
	}
}

func matchesReply(want, got string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")
	return want == got || regexp.MustCompile("(?s)^"+pattern+"$").MatchString(got)
}

func readFiles(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[filepath.Base(path)] = string(text)
		}
	}
	return files
}

// Each file has several transcripts, each under a line "== name".
func TestTranscripts(t *testing.T) {
	for file, text := range readFiles(t, "testdata/*.txt") {
		for _, section := range strings.Split("\n"+text, "\n== ")[1:] {
			name, transcript, _ := strings.Cut(section, "\n")
			t.Run(file+"/"+name, func(t *testing.T) { runTranscript(t, transcript) })
		}
	}
}

// Each console block in the manual is a transcript.
func TestExamplesInTheDocs(t *testing.T) {
	examples := 0
	for file, text := range readFiles(t, "../README.md", "../docs/*.md") {
		for i, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(text, -1) {
			examples++
			t.Run(fmt.Sprint(file, "/", i+1), func(t *testing.T) { runTranscript(t, block[1]) })
		}
	}
	if examples == 0 {
		t.Fatal("found no examples")
	}
}

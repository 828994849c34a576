package policy

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"limitd/engine/table"
)

const sample = `policies:
  api:
    limits:
      - THROTTLE 20 10/s
      - WINDOW 100000 month TZ Europe/Paris
    mode: off
    overrides:
      user:7: [THROTTLE 5 100 per minute]
      007: [USE 2024]
      1.50: SLIDE 3 1m
      zoë: [SLIDE 4 1m]
      null: [SLIDE 6 1m]
    gate:
      key: header x-api-key
      status: 503
      on_error: deny
  2024:
    limits: [THROTTLE 200 100/s]
`

type fixture struct {
	*Registry
	*Loader
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	used := new(atomic.Int64)
	r := NewRegistry(Host{Used: used, HasRoom: func(int, bool) bool { return true }, Exclusively: func(f func()) { f() }, Note: func(_, _ []byte) {}})
	t.Cleanup(func() {
		r.Close()
		if used.Load() != 0 {
			t.Errorf("a closed registry holds %d bytes", used.Load())
		}
	})
	return fixture{r, NewLoader(filepath.Join(t.TempDir(), "policies.yaml"), r, slog.New(slog.DiscardHandler)), t}
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) write(text string) { f.must(os.WriteFile(f.path, []byte(text), 0o600)) }

func (f fixture) loadText(text string) error {
	f.write(text)
	return f.Load()
}

func (f fixture) plan(text string) *Plan {
	plan, err := ParsePlan(text)
	f.must(err)
	return plan
}

// expectMax checks the first limit that applies to each key of the policy api.
func (f fixture) expectMax(want map[string]int64) {
	f.t.Helper()
	for key, limit := range want {
		_, limits, err := f.Resolve([]byte("api"), table.Hash([]byte(key)), []byte(key))
		f.must(err)
		if limits[0].Limit.Max != limit {
			f.t.Errorf("%s has the limit %d, want %d", key, limits[0].Limit.Max, limit)
		}
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean": sample, "BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16,
		"comments":     "# limits\n" + strings.ReplaceAll(sample, "\n", "   # note\n\n"),
		"markers":      "---\n" + sample + "---\n",
		"no last line": strings.TrimSpace(sample),
		"letter case":  strings.NewReplacer("THROTTLE", "throttle", "month TZ Europe/Paris", "MONTH tz EUROPE/paris", "off", "Off").Replace(sample),
		"anchors":      strings.Replace(sample, "  api:\n", "  base: &base\n    limits: [SLIDE 1 1]\n    mode: off\n  api:\n    <<: *base\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.must(f.loadText(text))
			f.expectMax(map[string]int64{"any": 20, "user:7": 5, "007": 200, "7": 20, "1.50": 3, "1.5": 20, "zoë": 4, "null": 6})
			info, _, err := f.Get("api", 0)
			if want := (Gate{ByHeader, "X-Api-Key", 503, true}); info.Mode != Off || f.Gate("api") != want || len(info.Plan.Lines()) != 2 || err != nil {
				t.Errorf("got %+v, %v", info, err)
			}
		})
	}
}

func TestABadFileIsRefusedWhole(t *testing.T) {
	f := newFixture(t)
	f.must(f.loadText(sample))
	edit := func(old, replacement string) string {
		return strings.Replace(strings.Replace(sample, "20 10/s", "99 10/s", 1), old, replacement, 1)
	}
	for text, want := range map[string]string{
		"":                                    "the file is empty",
		"```yaml\n" + sample:                  "line 1: found character",
		"# nothing\n":                         "the file is empty",
		"policies:\n":                         `line 1: "policies" is empty`,
		"policies: &a\n  <<: *a\n  api: *a\n": `unknown field "api"`,
		edit("policies", "polices"):           `line 1: unknown field "polices"`,
		edit("mode", "mdoe"):                  `line 6: unknown field "mdoe"; here the fields are: gate, limits, mode, overrides`,
		edit("off", "dark"):                   `line 6: invalid mode "dark"`,
		edit("month", "1M"):                   `line 5: invalid window "1M"`,
		edit("WINDOW 100000 month TZ Europe/Paris", "THROTTLE 1 1"): "line 5: limits 1 and 2 name the same state",
		edit("100 per minute", "0,5"):                               "line 8: ",
		edit("100 per minute", "1,5"):                               "a comma ends a limit",
		edit("USE 2024", "USE pro"):                                 `line 9: USE names "pro"`,
		edit("zoë", "user:7"):                                       `line 11: "user:7" appears twice`,
		edit("zoë", "{a}"):                                          "line 11: a name must be plain text",
		edit("[SLIDE 4 1m]", "[]"):                                  "line 11: no limit is given",
		edit("[SLIDE 4 1m]", "[SLIDE: 4]"):                          "line 11: a limit must be one line of text",
		edit("header x-api-key", "cookie"):                          `line 14: invalid key "cookie"`,
		edit("503", "429.5"):                                        `line 15: invalid status "429.5"`,
		edit("deny", "true"):                                        `line 16: invalid on_error "true"`,
		edit("    limits: [THROTTLE 200 100/s]\n", ""):              `line 17: policy "2024" has no "limits"`,
		edit("    mode", "\tmode"):                                  "line ",
		sample + "---\n" + sample:                                   "line 20: a second YAML document",
	} {
		if err := f.loadText(text); err == nil || !strings.Contains(err.Error(), want) || !f.Failed() {
			t.Errorf("got %v, want %q", err, want)
		}
		f.expectMax(map[string]int64{"any": 20, "007": 200})
	}
}

func TestCommandsLieOverTheFile(t *testing.T) {
	f := newFixture(t)
	f.must(f.loadText(sample))
	if _, err := f.Delete("api"); err == nil {
		t.Fatal("deleted the file's policy")
	}
	f.must(f.Set("api", f.plan("SLIDE 30 1")))
	f.must(f.SetMode("api", Shadow))
	f.must(f.SetOverride("api", []byte("zoë"), f.plan("USE 2024")))
	f.must(f.loadText(strings.Replace(sample, "THROTTLE 5 ", "THROTTLE 8 ", 1)))
	f.expectMax(map[string]int64{"any": 30, "zoë": 200, "user:7": 8})
	if err := f.loadText("policies: {}"); err == nil || !strings.Contains(err.Error(), `"2024" is missing`) || f.named("api").Mode() != Shadow {
		t.Fatalf("dropping a policy in use: %v", err)
	}
	_, err := f.Delete("api")
	f.must(err)
	f.expectMax(map[string]int64{"any": 20, "zoë": 4})
	f.must(f.loadText("policies: {}"))
	if len(f.List()) != 0 {
		t.Fatalf("left: %v", f.List())
	}
}

func TestAChangedFileIsReadOnceItHasSettled(t *testing.T) {
	f := newFixture(t)
	f.must(f.loadText(sample))
	for _, limit := range []string{"300", "4000"} {
		f.write(strings.Replace(sample, "20", limit, 1))
		f.Poll()
		f.expectMax(map[string]int64{"any": 20})
	}
	f.Poll()
	f.expectMax(map[string]int64{"any": 4000})

	// A ConfigMap is swapped through a link, and the file is missing for a moment here.
	f.must(os.Remove(f.path))
	f.Poll()
	f.Poll()
	f.expectMax(map[string]int64{"any": 4000})
	f.must(os.WriteFile(f.path+".new", []byte(sample), 0o600))
	f.must(os.Symlink(f.path+".new", f.path))
	f.Poll()
	f.Poll()
	f.expectMax(map[string]int64{"any": 20})
}

func TestManyOverridesShareTheirPlans(t *testing.T) {
	f := newFixture(t)
	f.must(f.Set("api", f.plan("SLIDE 1 1")))
	for i := range 20_000 {
		f.must(f.SetOverride("api", fmt.Append(nil, i%10_000), f.plan(fmt.Sprint("SLIDE ", 10+i/5000, " 1"))))
	}
	f.expectMax(map[string]int64{"0": 12, "9999": 13, "10000": 1})
	if used := f.host.Used.Load(); used > 40*10_000 {
		t.Fatalf("10,000 overrides take %d bytes", used)
	}
}

func TestTheExampleInTheDocs(t *testing.T) {
	f := newFixture(t)
	page, err := os.ReadFile("../../docs/policies.md")
	f.must(err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	f.must(f.loadText(example))
	f.expectMax(map[string]int64{"any": 20, "user:7": 5, "user:42": 200})
}

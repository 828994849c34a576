package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func expectSuccess(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, code := run(t, need(t, program), args...)
	if code != 0 {
		t.Errorf("%s %q: exit code %d\n%s", program, args, code, output)
	}
	return output
}

func TestTheAlertRules(t *testing.T) {
	expectSuccess(t, "promtool", "test", "rules", "../deploy/prometheus/alerts_test.yaml")
	tests, manual := readFile(t, "../deploy/prometheus/alerts_test.yaml"), readFile(t, "../docs/monitoring.md")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, "../deploy/prometheus/alerts.yaml"), -1) {
		expectAll(t, tests, "alertname: "+alert[1]+"\n")
		expectAll(t, manual, "`"+alert[1]+"`")
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(readFile(t, "../deploy/grafana/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	return queries
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	rules, queries := "groups:\n- name: dashboard\n  rules:\n", dashboardQueries(t)
	for i, query := range queries {
		rules += fmt.Sprintf("  - {record: query_%d, expr: %q}\n", i, query)
	}
	output := expectSuccess(t, "promtool", "check", "rules", writeFile(t, filepath.Join(t.TempDir(), "rules.yaml"), rules))
	expectAll(t, output, fmt.Sprintf("SUCCESS: %d rules found", max(len(queries), 1)))
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	s := startLimitd(t, "--data-dir", t.TempDir(), "--policies", "../deploy/policies.yaml")
	s.client().expect("LIMIT k api", "[1 ") // the first command is always timed
	_, metrics := s.get("/metrics")
	_, ofEdge := startLimitd(t, "--upstream", s.addr).get("/metrics")
	metrics += ofEdge

	manual := readFile(t, "../docs/monitoring.md") + readFile(t, "../docs/edge.md")
	named := strings.Join(append(dashboardQueries(t), readFile(t, "../deploy/prometheus/alerts.yaml"), readFile(t, "../deploy/grafana/dashboard.json")), "\n")
	selectors := regexp.MustCompile(`\b((?:limitd|process)_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(named, -1)
	if len(selectors) < 50 {
		t.Fatalf("found only %d selectors", len(selectors))
	}
	for _, selector := range selectors {
		samples := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(metrics, -1), "\n")
		expectAll(t, samples, selector[1])
		expectAll(t, samples, regexp.MustCompile(`\w+="[^"]*"`).FindAllString(selector[2], -1)...)
	}

	for _, metric := range regexp.MustCompile(`# TYPE (limitd_\w+)`).FindAllStringSubmatch(metrics, -1) {
		expectAll(t, manual, "| `"+metric[1]+"` |")
	}
	for _, row := range regexp.MustCompile("\\| `(limitd_\\w+)` \\|").FindAllStringSubmatch(manual, -1) {
		expectAll(t, metrics, "# TYPE "+row[1]+" ")
	}
}

func TestTheSystemdUnit(t *testing.T) {
	unit := edit(t, readFile(t, "../deploy/systemd/limitd.service"), "/usr/local/bin/limitd", limitdProgram)
	// It only warns of a setting that it does not know.
	if output := expectSuccess(t, "systemd-analyze", "verify", writeFile(t, filepath.Join(t.TempDir(), "limitd.service"), unit)); strings.Contains(output, "limitd.service:") {
		t.Error(output)
	}
	help, _ := run(t, limitdProgram, "--help")
	for _, variable := range regexp.MustCompile(`LIMITD_(\w+)=`).FindAllStringSubmatch(unit+readFile(t, "../deploy/systemd/limitd.env"), -1) {
		expectAll(t, help, "--"+strings.ToLower(strings.ReplaceAll(variable[1], "_", "-"))+" ")
	}
}

package app_test

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"limitd/cmd/limitd/app"
	"limitd/internal/simnet"
)

// The archive has the data directories of three nodes of the first release, each named after its host. Their Raft state is
// a snapshot and later entries of format 1, with every command that changes a setting, and some with wrong arguments.
func TestAClusterOfFormat1OpensWhole(t *testing.T) {
	archive, err := zip.OpenReader("testdata/cluster-format1.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	dir := t.TempDir()
	if err := os.CopyFS(dir, archive); err != nil {
		t.Fatal(err)
	}
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		w.configure = func(n *node, config *app.Config) {
			config.Snapshots.FS = nil
			config.Snapshots.Path = filepath.Join(dir, n.name)
			config.Cluster.Storage = nil
			config.Cluster.Dir = config.Snapshots.Path
		}
		for _, host := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
			w.newClusterNode().name = host
		}
		// The second start finds entries of both formats.
		for start := range 2 {
			for _, n := range w.allNodes() {
				n.start()
			}
			for _, n := range w.allNodes() {
				w.await(n, healthy, "CLUSTER", "HEALTH")
				expectFormat1Data(t, w.connect(n))
			}
			if found := w.connect(w.allNodes()[0]).must("POLICY", "DEL", "pro", "FOR", "later").Text; found != fmt.Sprint(start) {
				t.Errorf("at start %d, deleting the override gave %s", start, found)
			}
			w.connect(w.allNodes()[0]).must("POLICY", "SET", "pro", "FOR", "later", "SLIDE", "1", "1")
			for _, n := range w.allNodes() {
				n.stop()
			}
		}
	})
}

func expectFormat1Data(t *testing.T, c *client) {
	for command, want := range map[string]string{
		"POLICY LIST":               `["api" "early" "filed" "pro"]`,
		"POLICY GET api":            `"limits" ["SLIDE 5 3650d" "THROTTLE 9 1 per 30d"] "source" "command" "override_count" 1 "overrides" ["vip" ["USE pro"]]`,
		"POLICY GET early FOR k0":   `"limits" ["SLIDE 270 3650d"]`,
		"POLICY GET pro":            `"mode" "shadow"`,
		"POLICY GET filed":          `"limits" ["SLIDE 7 3650d"] "source" "file"`,
		"CONFIG GET mode":           `["mode" "enforce"]`,
		"EVALSHA " + loaded + " 0":  `"loaded"`,
		"EVALSHA " + flushed + " 0": "NOSCRIPT",
		"LIMIT a api PEEK":          "[1 5 3 ",
		"LIMIT b api PEEK":          "[1 5 2 ",
		"LIMIT c filed PEEK":        "[1 7 3 ",
		"GET d":                     `"text"`,
		"HGETALL e":                 `["f" "v"]`,
	} {
		if got := c.must(strings.Fields(command)...).String(); !strings.Contains(got, want) {
			t.Errorf("%s on %s: got %s, want %s", command, c.node, got, want)
		}
	}
}

// The digests of two scripts, of which SCRIPT FLUSH has removed the second.
const loaded, flushed = "b534286061d4b9e4026607613b95c06c06015ae8", "8179ef0e89016649bdcd529f0224ed6529e4101e"

package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestChainsAcrossNodesThatDoNotPass(t *testing.T) {
	c := newCluster(t, nil)
	a, b := c.members[0].ownKey(), c.members[1].ownKey()
	keys := strings.NewReplacer("$a", "{"+a+"}", "$b", "{"+b+"}")
	for i := range 16 {
		c.members[2].client().do("SLIDE {%s}full 10 %d", b, 100+i)
	}
	// Each script has commands, each with how its reply starts.
	for name, script := range map[string][][2]string{
		"a held lease stays": {
			{"ACQUIRE $a1 1 60 ID x", "[1 "},
			{"ACQUIRE $a1 1 60 ID x AND SLIDE $bfull 10 999", "ERR key"},
			{"ACQUIRE $a1 1 60 ID y", "[0 "},
		},
		"no room charges nothing": {
			{"SLIDE $a2 10 60 AND SLIDE $bfull 10 999 FORCE", "ERR key"},
			{"EXISTS $a2", "0"},
		},
		"a denial needs no room": {
			{"SLIDE $bfull 10 999 AND SLIDE $a3 0 60", "[0 0 0 -1 "},
		},
		"a lease without an id charges nothing": {
			{"POLICY SET jobs ACQUIRE 1 60", "OK"},
			{"SLIDE $a4 10 60 AND LIMIT $b4 jobs FORCE", "ERR "},
			{"EXISTS $a4", "0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plain := c.members[2].client()
			plain.t = t
			for _, line := range script {
				plain.expect(keys.Replace(line[0]), line[1])
			}
		})
	}
	t.Run("every part records changed numbers", func(t *testing.T) {
		plain := c.members[2].client()
		plain.t = t
		plain.expect(keys.Replace("THROTTLE $a5 1 0.001 AND THROTTLE $b5 1 0.001"), "[1 ")
		faster := keys.Replace("THROTTLE $a5 1 2 AND THROTTLE $b5 1 2")
		plain.expect(faster, "[0 ")
		time.Sleep(550 * time.Millisecond)
		plain.expect(faster, "[1 ")
	})
}

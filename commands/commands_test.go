package commands_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"limitd/commands"
	"limitd/commands/all"
	"limitd/commands/pubsub"
	"limitd/server/node"
)

var update = flag.Bool("update", false, "write docs/commands.md from the command table")

func reference() string {
	var page strings.Builder
	paragraph := func(texts ...string) {
		if text := strings.TrimSpace(strings.Join(texts, " ")); text != "" {
			page.WriteString("\n" + text + "\n")
		}
	}
	page.WriteString("# Commands\n")
	paragraph("<!-- Generated from the command table by: go test ./commands -run Reference -update -->")
	paragraph("Commands that Redis has reply as Redis 8.8 does, except where a note says otherwise.",
		"Those marked *admin* need `AUTH admin` if there is an admin password.")
	for _, f := range all.Table.Families {
		paragraph("##", f.Title)
		paragraph(f.Notes)
		page.WriteString("\n| Command | Effect |\n|---|---|\n")
		for _, top := range f.Commands {
			for _, c := range append([]*commands.Command{top}, top.Subcommands...) {
				if c.Run == nil || c.Name == "help" {
					continue
				}
				effect := strings.TrimSpace(c.Summary + " " + c.Notes)
				if c.Has(commands.AdminOnly) {
					effect += " *admin*"
				}
				fmt.Fprintf(&page, "| `%s` | %s |\n", strings.ReplaceAll(c.Usage(), "|", `\|`), effect)
			}
		}
	}
	return page.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); string(page) != reference() {
		t.Fatalf("%s is out of date (%v); run: go test ./commands -run Reference -update", path, err)
	}
}

func TestRoles(t *testing.T) {
	h := newTestHost(t, node.Passwords{User: "user secret", Admin: "admin secret"})
	c := h.connect()
	c.expect("THROTTLE k 1 1", "(error) NOAUTH...")
	c.expect("HELLO 3", "(error) NOAUTH...")
	for _, wrong := range []string{`AUTH "admin secret"`, `AUTH admin "user secret"`, `AUTH ""`, `AUTH other "user secret"`, "HELLO 3 AUTH default x"} {
		c.expect(wrong, "(error) WRONGPASS...")
	}
	c.expect(`AUTH "user secret"`, "OK")
	c.expect("THROTTLE k 1 1", "[1 1 0 0 1000]")
	for _, line := range []string{
		"FLUSHALL", "FLUSHDB", "SHUTDOWN", "CONFIG SET mode off", "POLICY SET p SLIDE 1 1", "POLICY MODE p off", "POLICY DEL p",
		"POLICY RELOAD", "CLIENT KILL ID 1", "SLOWLOG RESET",
	} {
		c.expect(line, "(error) NOPERM...")
	}
	c.expect(`HELLO 2 AUTH admin "admin secret"`, "[...]")
	c.expect("AUTH wrong", "(error) WRONGPASS...")
	c.expect("FLUSHALL", "OK")
	c.expect("RESET", "RESET")
	c.expect("PING", "(error) NOAUTH...")

	c = newTestHost(t, node.Passwords{Admin: "secret"}).connect()
	c.expect("PING", "PONG")
	c.expect("FLUSHALL", "(error) NOPERM...")
	c = newTestHost(t, node.Passwords{User: "secret"}).connect()
	c.expect(`AUTH admin ""`, "(error) WRONGPASS...")
	c.expect("AUTH secret", "OK")
	c.expect("FLUSHALL", "OK")
}

func TestAMissingCommandIsCountedAndLoggedOnce(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	c := h.connect()
	c.expect("SADD k a", "(error) ERR unknown command 'SADD', with args beginning with: 'k' 'a' ")
	c.expect("sadd k a", "(error) ERR unknown command...")
	c.expect(`"two\nlines"`, "(error) ERR unknown command 'two lines'")
	_, counted := h.Errors()
	if log := h.log.String(); strings.Count(log, "SADD") != 1 || strings.Count(log, "\n") != 2 || counted != 3 {
		t.Fatalf("counted %d, and logged:\n%s", counted, log)
	}
}

func TestDecidingOnAnExistingKeyAllocatesNothing(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	c := h.connect()
	c.expect("POLICY SET api THROTTLE 5 1 AND WINDOW 1000 month TZ Europe/Paris", "OK")
	for _, line := range []string{
		"THROTTLE k 1000 1.6666666666666667e-05", "THROTTLE denied 1 1/h", "SLIDE k 100 50ms COST 2", "SLIDE k 100 1 BUCKETS 10",
		"WINDOW k 1000 month TZ Europe/Paris", "LEAK k 10 100/m PEEK", "ACQUIRE k 10 1m ID a", "CL.THROTTLE k 10 1 60",
		"LIMIT k api AND SLIDE other 10 1 ID b",
	} {
		args := splitLine(t, line)
		allocations := testing.AllocsPerRun(500, func() {
			h.clock.Advance(time.Millisecond)
			c.batch.Add(args)
			c.batch.Add(args)
			c.Run(&c.batch)
			if c.batch.Out.Buf[0] != '*' {
				t.Fatalf("%s: %s", line, c.batch.Out.Buf)
			}
			c.batch.Out.Buf = c.batch.Out.Buf[:0]
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", line, allocations)
		}
	}
}

// Every command gets arguments drawn from its own syntax and from awkward values.
func TestAnyArgumentsGetOneWellFormedReply(t *testing.T) {
	h, random := newTestHost(t, node.Passwords{}), rand.New(rand.NewPCG(1, 1))
	values := []string{"", "k", "k", "0", "1", "1", "-1", "3", "1e15", "9223372036854775807", "-9223372036854775808", "1m", "*", "\r\n"}
	for _, top := range all.Table.All {
		for _, cmd := range append([]*commands.Command{top}, top.Subcommands...) {
			words := append(strings.FieldsFunc(cmd.Syntax, func(r rune) bool { return strings.ContainsRune("[]<>| ", r) }), values...)
			for range 300 {
				c, args := h.connect(), splitLine(t, cmd.Title())
				for range random.IntN(7) {
					args = append(args, []byte(words[random.IntN(len(words))]))
				}
				text := fmt.Sprintf("%q", args)
				if replies := c.send(args); len(replies) != 1 && !c.Closing() && cmd.Family != pubsub.Family {
					t.Fatalf("%s: got %v", text, replies)
				}
				c.Close()
			}
		}
	}
}

func TestArityAndKeysFollowFromTheSyntax(t *testing.T) {
	for _, want := range []commands.Command{
		{Name: "cluster keyslot", Arity: 3},
		{Name: "client", Arity: -2},
		{Name: "client kill", Arity: -3},
		{Name: "command", Arity: -1},
		{Name: "policy set", Arity: -4},
		{Name: "replicaof", Arity: 3},
		{Name: "del", Arity: -2, Keys: commands.KeyRange{First: 1, Last: -1, Step: 1}},
		{Name: "mset", Arity: -3, Keys: commands.KeyRange{First: 1, Last: -1, Step: 2}},
		{Name: "rename", Arity: 3, Keys: commands.KeyRange{First: 1, Last: 2, Step: 1}},
		{Name: "zadd", Arity: -4, Keys: commands.KeyRange{First: 1, Last: 1, Step: 1}},
	} {
		words := splitLine(t, want.Name)
		got := all.Table.Lookup(words[0])
		if len(words) > 1 {
			got = got.Subcommand(words[1])
		}
		if got.Arity != want.Arity || got.Keys != want.Keys {
			t.Errorf("%s has the arity %d and the keys %v", want.Name, got.Arity, got.Keys)
		}
	}
}

func TestARowMustDeclareItsLocks(t *testing.T) {
	for _, locks := range []commands.Locks{0, commands.KeyLocks} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("a row without keys was taken with the locks %d", locks)
				}
			}()
			commands.NewTable(&commands.Family{Commands: []*commands.Command{{Name: "x", Locks: locks, Run: (*commands.Call).OK}}})
		}()
	}
}

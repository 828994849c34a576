package app_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"limitd/internal/resptest"
)

// actions are what clients do. Each is a short story, which starts on a new connection.
var actions = []func(*user){
	callOnce, callWithID, callAndRepeat, callInBurst, callAndRefund, giveCredit, holdLease, changePolicy,
}

// retryingActions are those in which a fault can make two attempts of one call meet.
var retryingActions = []func(*user){callWithID, callAndRepeat, holdLease, holdLease, holdLease}

// chooseActions gives each action a weight for one run. Runs that lack some actions have room for many of the others.
func chooseActions(d dice) (mix []func(*user)) {
	for _, action := range actions {
		for range pick(d, 0, 1, 1, 4) {
			mix = append(mix, action)
		}
	}
	return append(mix, callWithID)
}

func callOnce(u *user) {
	u.try(u.newCharge(u.chooseTerms(), ""))
}

func callWithID(u *user) {
	u.insist(u.newCharge(u.chooseTerms(), u.id))
}

// callAndRepeat is a client that loses replies on its own side.
func callAndRepeat(u *user) {
	c := u.newCharge(u.chooseTerms(), u.id)
	u.insist(c)
	for range 1 + u.IntN(3) {
		u.think(500 * time.Millisecond)
		u.insist(c)
	}
}

// callInBurst now and then calls often enough to make a limit hot on an edge.
func callInBurst(u *user) {
	terms := []term{{u.chooseLimit(isNotLease), 1}}
	for range pick(u.dice, 1, 1, 2, 3, 30) {
		if !u.try(u.newCharge(terms, "")) {
			return
		}
		u.think(10 * time.Millisecond)
	}
}

// callAndRefund gives back a part of a charge, all of it, or more than all.
func callAndRefund(u *user) {
	terms := u.chooseTerms()
	c := u.newCharge(terms, u.id)
	u.insist(c)
	u.think(pick(u.dice, 100*time.Millisecond, 2*time.Second))
	var refunds []term
	for _, t := range terms {
		refunds = append(refunds, term{t.limit, 1 + u.IntN(t.cost+1)})
	}
	c.refund = u.newCall(refund, refunds, append(words(refunds, u.id), "REFUND"))
	u.insist(c.refund)
}

func giveCredit(u *user) {
	l := u.chooseLimit(isNotLease)
	if l.takesCredits {
		terms := []term{{l, 1 + u.IntN(2)}}
		u.try(u.newCall(credit, terms, append(words(terms, ""), "REFUND")))
	}
}

// holdLease takes a lease, alone or in a chain, and renews it. Mostly it then releases it.
func holdLease(u *user) {
	lease := term{u.chooseLimit(isLease), 1 + u.IntN(2)}
	terms := []term{lease}
	if !u.oneIn(5) {
		terms = u.chooseTerms()
		terms = slices.Insert(terms, pick(u.dice, 0, u.IntN(len(terms)+1)), lease)
	}
	c := u.newCharge(terms, u.id)
	u.insist(c)
	for range u.IntN(3) {
		u.think(600 * time.Millisecond)
		u.insist(c)
	}
	if !u.oneIn(8) {
		u.think(300 * time.Millisecond)
		c.release = u.newCall(release, []term{lease}, []string{"RELEASE", lease.limit.key, u.id})
		u.insist(c.release)
	}
}

// changePolicy mostly does nothing, since policies change far less often than they are used.
func changePolicy(u *user) {
	if !u.oneIn(4) {
		return
	}
	key := u.chooseLimit(func(l *limit) bool { return l.command == "LIMIT" }).key
	size := firstPlan/2 + u.IntN(firstPlan)
	c := u.newCall(policyChange, nil, nil)
	switch u.IntN(4) {
	case 0:
		c.command = append([]string{"POLICY", "SET", sharedPolicy}, plan(size)...)
		c.planSize = size
	case 1:
		c.command = append([]string{"POLICY", "SET", sharedPolicy, "FOR", key}, plan(size)...)
		c.planSize = size
	case 2:
		c.command = []string{"POLICY", "DEL", sharedPolicy, "FOR", key}
	case 3:
		c.command = append([]string{"POLICY", "SET", u.id}, plan(size)...)
		c.newPolicy = u.id
	}
	u.insist(c)
}

// span is a stretch of a run's time. Both ends belong to it.
type span struct{ from, to time.Duration }

const never = time.Duration(1 << 60)

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

type callKind int

const (
	charging callKind = iota
	// A refund has an id, and a credit is a REFUND without one.
	refund
	credit
	release
	policyChange
)

// call is one command, however often it was sent.
type call struct {
	kind     callKind
	terms    []term
	command  []string
	attempts []attempt
	// refund and release are the later calls, if any, that give back what this one took.
	refund, release *call
	// A change of policy may give the shared policy a size, or create a policy that nothing changes afterwards.
	planSize  int
	newPolicy string
}

type term struct {
	limit *limit
	cost  int
}

func (c *call) costOn(l *limit) int {
	for _, t := range c.terms {
		if t.limit == l {
			return t.cost
		}
	}
	return 0
}

type outcome int

const (
	allowed outcome = iota
	denied
	// refused says that the call has not run, and unknown that it may have, or still may.
	refused
	unknown
)

// attempt lasts from the sending of a call until its reply, or until the client gave up.
type attempt struct {
	span
	node    *node
	outcome outcome
	wait    time.Duration
	text    string
}

// user is the client of one action.
type user struct {
	*client
	dice
	run *run
	id  string
	// giveUp is early enough that the user's id is still remembered at each retry.
	giveUp time.Duration
}

// chooseNode returns a node for a client. Where there are edges, most clients use them.
func (r *run) chooseNode(d dice) *node {
	if len(r.edges) > 0 && !d.oneIn(3) {
		return pick(d, r.edges...)
	}
	return pick(d, r.servers...)
}

func (r *run) newUser(d dice, n *node) *user {
	u := &user{client: r.connect(n), dice: d, run: r, id: fmt.Sprintf("%08x", d.Uint32()), giveUp: r.now() + 4*time.Second}
	u.timeout = d.between(300*time.Millisecond, 1500*time.Millisecond)
	return u
}

func (u *user) think(most time.Duration) { time.Sleep(u.between(0, most)) }

func isLease(l *limit) bool    { return l.ttl > 0 }
func isNotLease(l *limit) bool { return l.ttl == 0 }

func (u *user) chooseLimit(fits func(*limit) bool) *limit {
	for {
		if l := pick(u.dice, u.run.limits...); fits(l) {
			return l
		}
	}
}

// chooseTerms returns a single limit or a chain, without leases.
func (u *user) chooseTerms() (terms []term) {
	for range pick(u.dice, 1, 1, 2, 3) {
		l := u.chooseLimit(isNotLease)
		if !slices.ContainsFunc(terms, func(t term) bool { return t.limit == l }) {
			terms = append(terms, term{l, pick(u.dice, 1, 1, 2, 5)})
		}
	}
	return terms
}

// words writes a call. If it has a lease, only that gets the id.
func words(terms []term, id string) []string {
	hasLease := slices.ContainsFunc(terms, func(t term) bool { return isLease(t.limit) })
	var parts []string
	for _, t := range terms {
		part := fmt.Sprint(t.limit, " COST ", t.cost)
		if id != "" && isLease(t.limit) == hasLease {
			part += " ID " + id
		}
		parts = append(parts, part)
	}
	return strings.Fields(strings.Join(parts, " AND "))
}

func (u *user) newCharge(terms []term, id string) *call {
	return u.newCall(charging, terms, words(terms, id))
}

func (u *user) newCall(kind callKind, terms []term, command []string) *call {
	c := &call{kind: kind, terms: terms, command: command}
	u.run.mu.Lock()
	defer u.run.mu.Unlock()
	u.run.calls = append(u.run.calls, c)
	return c
}

// try sends a call once, and says whether it was decided.
func (u *user) try(c *call) bool {
	a := attempt{node: u.node, outcome: refused}
	// The connection comes first, so that the attempt's span is as short as it can be.
	err := u.dial()
	a.from = u.run.now()
	var reply resptest.Reply
	if err == nil {
		a.outcome = unknown
		reply, err = u.do(c.command...)
	}
	a.to = u.run.now()
	if err != nil {
		a.text = err.Error()
	} else {
		u.interpret(c, reply, &a)
	}
	c.attempts = append(c.attempts, a)
	return a.outcome == allowed || a.outcome == denied
}

func (u *user) interpret(c *call, reply resptest.Reply, a *attempt) {
	a.text = reply.String()
	code, _, _ := strings.Cut(reply.Text, " ")
	switch {
	case len(reply.Items) > 0 && reply.Items[0].Text == "0":
		a.outcome = denied
	case len(reply.Items) > 0:
		a.outcome = allowed
		wait, _ := strconv.Atoi(reply.Items[3].Text) // it is an integer
		a.wait = time.Duration(wait) * time.Millisecond
	case !reply.IsError():
		a.outcome = allowed
	case slices.Contains([]string{"CLUSTERDOWN", "UPSTREAMDOWN", "LOADING", "READONLY"}, code):
		a.outcome = refused
	case code == "UNCERTAIN", strings.Contains(reply.Text, "may or may not take effect"):
		a.outcome = unknown
	default:
		u.run.fail(nil, "%s answers %s with %s", u.node, c.command, reply)
	}
}

// insist retries a call until it is decided. A retry is safe through any server, but only through the same edge.
func (u *user) insist(c *call) {
	for u.run.now() < u.giveUp && !u.try(c) {
		u.think(600 * time.Millisecond)
		if !u.node.isEdge() {
			u.hangUp()
			u.node = pick(u.dice, u.run.servers...)
		}
	}
}

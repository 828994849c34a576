//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	smallCollection, largeCollection = 10, 100_000
	// surveyShare is how many of a survey's runs take the time of one other.
	surveyShare = 10
)

// variation is the base case of the survey with one thing changed.
type variation struct {
	load
	jobs []job
	// key and max replace those of the calls.
	key     string
	max     int
	members int
	// secure and bothCores are as in a program.
	secure, bothCores bool
	// scripted sends each command through a script, and web each decision over HTTP.
	scripted, web bool
	// front, if set, starts limitd as several processes, which Redis has no match for. It returns the one to call.
	front func(*bench) (*process, error)
}

func surveyScenarios() (all []scenario) {
	add := func(name, about string, change func(*variation)) {
		all = append(all, scenario{"survey-" + name, about, func(b *bench) error {
			v := variation{load: load{connections: 50, pipeline: 16, keys: 10_000}, jobs: families(), key: key, max: 1000, members: smallCollection}
			change(&v)
			return b.survey(name, &v)
		}})
	}
	add("base", "each family: RESP2, 50 connections, pipeline 16, 10,000 keys of 16 bytes, limits of 1,000, 10 members", func(*variation) {})
	add("unpipelined", "one call at a time", func(v *variation) { v.pipeline = 1 })
	add("resp3", "over RESP3", func(v *variation) { v.resp3 = true })
	add("tls", "over TLS", func(v *variation) { v.secure = true })
	add("tls-unpipelined", "over TLS, one call at a time", func(v *variation) { v.secure, v.pipeline = true, 1 })
	add("scripted", "each command through a script", func(v *variation) { v.scripted = true })
	add("http", "decisions over HTTP, one at a time", func(v *variation) { v.web, v.pipeline = true, 1 })
	add("forwarded", "through a node of three that does not own the keys", func(v *variation) { v.front, v.key = (*bench).startForwarder, taggedKey })
	add("edge", "through an edge", func(v *variation) { v.front = (*bench).startEdge })
	add("edge-hot", "through an edge, on one key with limits of 1,000,000", func(v *variation) {
		v.front, v.jobs, v.keys, v.max = (*bench).startEdge, limiting(v.jobs), 1, 1_000_000
	})
	add("hot", "one key, with limits of 1,000,000", func(v *variation) { v.keys, v.max = 1, 1_000_000 })
	add("zipf", "keys by Zipf's law", func(v *variation) { v.zipf = true })
	add("new", "a new key in every call", func(v *variation) { v.fresh = true })
	add("long", "keys of 200 bytes", func(v *variation) { v.key = strings.Repeat("k", 200-len(key)) + key })
	add("tag", "all keys under one hash tag", func(v *variation) { v.key = taggedKey })
	add("denied", "limits of 1, so that all calls are denied", func(v *variation) { v.max, v.jobs = 1, limiting(v.jobs) })
	add("million", "limits of 1,000,000", func(v *variation) { v.max, v.jobs = 1_000_000, limiting(v.jobs) })
	add("lone", "one connection", func(v *variation) { v.connections = 1 })
	add("lone-unpipelined", "one connection, one call at a time", func(v *variation) { v.connections, v.pipeline = 1, 1 })
	add("crowd", "10,000 connections", func(v *variation) { v.connections = 10_000 })
	add("crowd-unpipelined", "10,000 connections, one call at a time", func(v *variation) { v.connections, v.pipeline = 10_000, 1 })
	add("cores", "the server on two cores, of which the load has one too", func(v *variation) { v.bothCores = true })
	add("connect", "a new connection for every call", func(v *variation) { v.reconnect, v.pipeline, v.jobs = true, 1, v.jobs[:1] })
	add("connect-tls", "the same over TLS", func(v *variation) { v.reconnect, v.pipeline, v.jobs, v.secure = true, 1, v.jobs[:1], true })
	add("commands", "the other commands", func(v *variation) { v.jobs = commandJobs() })
	add("small", "the commands on collections of 10", func(v *variation) { v.jobs = collectionJobs(smallCollection) })
	add("large", "the same on one of 100,000", func(v *variation) { v.jobs, v.keys, v.members = collectionJobs(largeCollection), 1, largeCollection })
	add("keyspace", "KEYS and SCAN among 100,000 keys", func(v *variation) { v.jobs, v.keys = keyspaceJobs(), 100_000 })
	add("values", "large strings in 50 keys", func(v *variation) {
		v.jobs, v.keys = slices.Concat(valueJobs(1000, 0), valueJobs(20_000, 0), valueJobs(1_000_000, lone)), 50
	})
	return all
}

func limiting(jobs []job) []job {
	return slices.DeleteFunc(jobs, func(j job) bool { return j.traits&limited == 0 })
}

// text puts the variation's keys and limits into a call.
func (v *variation) text(call string) string {
	return strings.NewReplacer("<key>", v.key, key, v.key, maxWord, fmt.Sprint(v.max)).Replace(call)
}

// workload returns nil if that server cannot do the job in this variation.
func (v *variation) workload(j *job, server program) *workload {
	if server.product == redisProduct && j.traits&notOnRedis != 0 || server.product == valkeyProduct && j.traits&notOnValkey != 0 {
		if j.standIn == nil {
			return nil
		}
		return v.workload(j.standIn, server)
	}
	w := &workload{label: j.name, server: server, call: v.text(j.call), replies: j.replies, listeners: j.listeners}
	if j.fill != "" {
		w.prefill, w.ids = &workload{label: "filling for " + j.name, call: v.text(j.fill), replies: []string{""}}, v.members
	}
	for _, command := range j.setup {
		w.setup = append(w.setup, v.text(command))
	}
	switch {
	case v.web && j.web == "", v.scripted && j.traits&unscripted != 0:
		return nil
	case v.web:
		w.wire = checkRequest(v.text(j.web))
	case v.scripted:
		commands := strings.Split(w.call, " ; ")
		for i, command := range commands {
			keys := slices.DeleteFunc(strings.Fields(command), func(word string) bool { return !strings.Contains(word, keyField) })
			commands[i] = fmt.Sprint("EVALSHA sha:relay ", len(keys), " ", strings.Join(keys, " "), " ", command)
		}
		w.call, w.setup = strings.Join(commands, " ; "), append(w.setup, "SCRIPT LOAD text:relay")
	}
	return w
}

// startServers returns limitd first. The caller must stop them, also after an error.
func (b *bench) startServers(v *variation) (servers []*process, err error) {
	if v.front != nil {
		p, err := v.front(b)
		if err != nil {
			return nil, err
		}
		return []*process{p}, nil
	}
	for _, kind := range []program{limitd, redis, valkey} {
		if kind.product == valkeyProduct && b.valkey == "" || kind.product != limitdProduct && v.web {
			continue
		}
		kind.secure, kind.bothCores = v.secure, v.bothCores
		p, err := b.start(kind)
		if err != nil {
			return servers, err
		}
		servers = append(servers, p)
	}
	return servers, nil
}

// survey prints each job's CPU time on each server. limitd's target is that of the faster other.
func (b *bench) survey(name string, v *variation) error {
	servers, err := b.startServers(v)
	for _, p := range servers {
		defer p.stop()
	}
	if err != nil {
		return err
	}
	rows := [][]string{{"µs/call", "limitd", "redis", "valkey", "faster other / limitd", "limitd calls/s", "its calls/s", "denied"}}
	least := verdict{unit: "x"}
	for _, j := range v.jobs {
		if !b.jobs.MatchString(j.name) {
			continue
		}
		progress("%s", j.name)
		entrants, err := b.time(v, &j, servers)
		if err != nil {
			return err
		} else if len(entrants) == 0 {
			continue
		}
		row := []string{j.name, "", "", "", "", fmt.Sprintf("%.0f", entrants[0].median(measurement.perSecond)), "", ""}
		if j.traits&limited != 0 {
			row[7] = fmt.Sprintf("%.0f%%", entrants[0].median(measurement.percentUnusual))
		}
		for _, e := range entrants {
			row[1+e.server.product] = threeDigits(e.medianCPU())
		}
		if len(entrants) > 1 {
			other := slices.MinFunc(entrants[1:], func(a, b *entrant) int { return cmp.Compare(a.medianCPU(), b.medianCPU()) })
			found := verdict{fmt.Sprintf("%s, %s: CPU of %s / limitd", name, j.name, other.server), "x",
				median(b.rounds, func(round int) float64 { return other.cpuPerCall(round) / entrants[0].cpuPerCall(round) }), target{atLeast: 1}}
			row[4], row[6] = fmt.Sprintf("%.2fx", found.value), fmt.Sprintf("%.0f", other.median(measurement.perSecond))
			if found.missed() {
				b.verdicts = append(b.verdicts, found)
			} else if least.what == "" || found.value < least.value {
				least = found
			}
		}
		rows = append(rows, row)
	}
	printTable(rows)
	if least.what != "" {
		b.judge(least.what+", the least lead", least.value, least.unit, least.target)
	}
	return nil
}

// time runs a job on the servers that can do it.
func (b *bench) time(v *variation, j *job, servers []*process) (entrants []*entrant, err error) {
	l := v.load
	l.duration = b.duration / surveyShare
	if j.traits&lone != 0 {
		l.connections, l.pipeline = 1, 1
	}
	for _, p := range servers {
		w := v.workload(j, p.program)
		if w == nil {
			continue
		}
		e := &entrant{workload: *w, process: p, filled: w.prefill != nil || !strings.Contains(w.call, keyField) || w.listeners > 0}
		for _, node := range append([]*process{p}, p.behind...) {
			if _, err := node.do("FLUSHALL", "SYNC"); err != nil {
				return nil, err
			}
		}
		if err := e.prepare(l); err != nil {
			return nil, err
		}
		entrants = append(entrants, e)
	}
	if len(entrants) == 0 {
		return nil, nil
	}
	stop, err := b.record(entrants[0].process)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	// There are descriptors for only one crowd at a time.
	together := len(entrants)
	if l.connections*together > 10_000 {
		together = 1
	}
	for group := range slices.Chunk(entrants, together) {
		if err := b.takeTurns(group, l); err != nil {
			return nil, err
		}
	}
	return entrants, nil
}

// takeTurns is alternate on connections that last, and that have each been used for a while.
func (b *bench) takeTurns(entrants []*entrant, l load) error {
	const warmCalls = 10
	warm := l
	warm.calls, warm.duration, warm.pipeline = warmCalls*l.connections, 5*time.Second, 1
	var generators []*generator
	for _, e := range entrants {
		g, err := connect(e.process, &e.workload, l)
		if err != nil {
			return err
		}
		defer g.close()
		if _, err := g.measure(&e.workload, warm); err != nil {
			return err
		}
		generators = append(generators, g)
	}
	for range b.rounds {
		for i, e := range entrants {
			m, err := generators[i].measure(&e.workload, l)
			if err != nil {
				return err
			}
			e.runs = append(e.runs, m)
		}
	}
	return nil
}

package backend

import (
	"math/bits"
	"net"
	"strconv"

	"limitd/engine"
)

// Role names a kind of node.
type Role struct {
	// Name is primary, replica, cluster or edge.
	Name string
	// RedisMode is standalone or cluster, which is what Redis clients tell apart.
	RedisMode string
}

// Status is what a node shows of its role. Each backend fills in what it has.
type Status struct {
	// Info has the fields of INFO, by the title of their section.
	Info map[string][]Field
	// Metrics is the samples for Prometheus.
	Metrics []Sample
	// Peers is the other nodes, as the status page lists them.
	Peers []Peer
	// Fallback is how calls are decided without the upstream, and UpstreamError why there is none.
	Fallback, UpstreamError string
	// RoleReply is the reply to ROLE, of strings, int64s and slices of these. It is nil for a primary without replicas.
	RoleReply []any
}

// Field is a line of INFO.
type Field struct {
	Name  string
	Value any
}

// Sample is a value of a metric.
type Sample struct {
	// Name lacks the prefix limitd_. It ends in _total for a counter, and is otherwise a gauge's.
	Name, Help string
	Value      float64
	// Label is empty for a metric without one.
	Label, LabelValue string
}

// Peer is another node, or in a cluster any.
type Peer struct {
	Address string `json:"address"`
	// State is up when all is well.
	State  string `json:"state"`
	Detail string `json:"detail"`
}

// AddInfo adds a field to a section of INFO. A bool shows as 1 or 0, and an error on one line.
func (s *Status) AddInfo(section, name string, value any) {
	if s.Info == nil {
		s.Info = map[string][]Field{}
	}
	s.Info[section] = append(s.Info[section], Field{name, value})
}

// AddMetric adds a metric without a label.
func (s *Status) AddMetric(name, help string, value float64) {
	s.Metrics = append(s.Metrics, Sample{Name: name, Help: help, Value: value})
}

// AddFlag adds a metric that is 1 or 0.
func (s *Status) AddFlag(name, help string, set bool) {
	if set {
		s.AddMetric(name, help, 1)
	} else {
		s.AddMetric(name, help, 0)
	}
}

// Members is a cluster as one node sees it.
type Members struct {
	// State is ok, degraded (some slots would not survive the loss of their node), failing (some do not decide), forming or
	// cut-off (this node is out of touch, so the rest may be out of date).
	State string
	// Epoch counts the changes to the cluster.
	Epoch uint64
	// These count slots.
	Deciding, Protected, Moving int
	// Self is the id of the node that is asked. TLS says that clients need it.
	Self  string
	TLS   bool
	Nodes []Member
}

// Member is a node of a cluster.
type Member struct {
	ID                         string
	ClientAddress, PeerAddress string
	// State is up, down, stopping or removing. A node that is being removed can be Down too.
	State        string
	Down, Leader bool
	// Owned and Replicated are its shards.
	Owned, Replicated engine.ShardSet
}

// SplitAddress returns the parts of an address that is known to have both.
func SplitAddress(address string) (host string, port int64) {
	host, portText, _ := net.SplitHostPort(address)
	port, _ = strconv.ParseInt(portText, 10, 64)
	return host, port
}

// SlotCount returns the number of slots in some shards.
func SlotCount(shards engine.ShardSet) int {
	return bits.OnesCount64(uint64(shards)) * engine.SlotsPerShard
}

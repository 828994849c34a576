package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"limitd/replication/cluster"
	"limitd/replication/rpc"
)

// peerOptions is the flags of replication and of cluster mode.
type peerOptions struct {
	primary           string
	listen, advertise string
	join              []string
	founders          int
}

func checkAddress(address string) error {
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
		return fmt.Errorf("%q is not a host and port, such as limitd-1:7379", address)
	}
	return nil
}

func (p *peerOptions) define(flags *flag.FlagSet) {
	flags.Func("replicaof", "the RESP `address` of a primary to follow", func(address string) error {
		p.primary = strings.Join(strings.Fields(address), ":")
		return checkAddress(p.primary)
	})
	flags.StringVar(&p.listen, "cluster-listen", "", "the `address` for other nodes; turns cluster mode on")
	flags.StringVar(&p.advertise, "advertise", "", "the `host` that other nodes and clients reach this one by")
	flags.IntVar(&p.founders, "bootstrap-expect", 0, "the `number` of nodes that found the cluster")
	flags.Func("join", "other nodes' `addresses`, with commas", addressList(&p.join))
}

// addressList returns what adds the addresses of a flag to all.
func addressList(all *[]string) func(string) error {
	return func(list string) (err error) {
		for address := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
			*all, err = append(*all, address), cmp.Or(err, checkAddress(address))
		}
		return err
	}
}

func (o *options) checkPeering() error {
	switch p := &o.peering; {
	case p.listen == "" && (p.join != nil || p.founders != 0 || p.advertise != ""):
		return errors.New("--join, --bootstrap-expect and --advertise need --cluster-listen")
	case p.listen == "":
	case o.dataDir == "":
		return errors.New("cluster mode needs --data-dir, where the node keeps its identity")
	case p.primary != "":
		return errors.New("--replicaof is for a single server; a cluster makes its own replicas")
	case p.founders != 0 && p.founders < 3:
		return errors.New("--bootstrap-expect must be at least 3, so that a majority outlives one node")
	case p.join == nil && !cluster.IsMember(o.dataDir):
		return errors.New("a new node needs --join with other nodes' addresses")
	case strings.Count(p.advertise, ":") == 1:
		return errors.New("--advertise takes a host without a port")
	}
	return nil
}

// setUpPeering gives config its part in replication, in a cluster or as an edge.
func (o *options) setUpPeering(open bool) (err error) {
	if o.edge.upstream != nil {
		o.Edge, err = o.edgeConfig()
		return err
	}
	o.Security = rpc.Security{Secret: cmp.Or(o.Passwords.Admin, o.Passwords.User)}
	if o.TLS != nil {
		o.Security.TLS = &tls.Config{MinVersion: o.TLS.MinVersion, RootCAs: o.TLS.ClientCAs}
	}
	o.Primary = o.peering.primary
	if o.peering.listen != "" {
		o.Cluster, err = o.clusterConfig(open)
	} else if o.dataDir != "" && cluster.IsMember(o.dataDir) {
		err = fmt.Errorf("%s is a cluster node's, and holds only a part of the keys; give --cluster-listen", o.dataDir)
	}
	return err
}

func (o *options) clusterConfig(open bool) (*cluster.Config, error) {
	listener, port, err := listen("--cluster-listen", o.peering.listen, open)
	if err != nil {
		return nil, err
	}
	host := o.peering.advertise
	if host == "" && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		host, err = os.Hostname()
	} else if host == "" {
		host, _, err = net.SplitHostPort(o.peering.listen)
	}
	if o.TLS != nil {
		listener = tls.NewListener(listener, o.TLS)
	}
	return &cluster.Config{
		Dir: o.dataDir, Listener: listener, Join: o.peering.join, Founders: o.peering.founders, Security: o.Security,
		PeerAddress: net.JoinHostPort(host, strconv.Itoa(port)), ClientAddress: net.JoinHostPort(host, strconv.Itoa(o.Port)),
	}, err
}

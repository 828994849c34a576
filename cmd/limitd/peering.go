package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"limitd/commands"
	"limitd/replication"
	"limitd/replication/cluster"
	"limitd/replication/link"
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
func (n *node) setUpPeering(ctx context.Context, config *commands.Config, open bool) error {
	if n.edge.upstream != nil {
		return n.setUpEdge(config)
	}
	security := link.Security{Secret: cmp.Or(config.Passwords.Admin, config.Passwords.User)}
	if n.tls != nil {
		security.TLS = &tls.Config{MinVersion: n.tls.MinVersion, RootCAs: n.tls.ClientCAs}
	}
	if n.peering.listen == "" {
		if n.dataDir != "" && cluster.IsMember(n.dataDir) {
			return fmt.Errorf("%s is a cluster node's, and holds only a part of the keys; give --cluster-listen", n.dataDir)
		}
		n.replication = replication.NewNode(ctx, n.store, security, n.log)
		config.Replication = n.replication
		return nil
	}
	tcp, err := listen("--cluster-listen", n.peering.listen, open)
	if err != nil {
		return err
	}
	listener, address, host := net.Listener(tcp), tcp.Addr().(*net.TCPAddr), n.peering.advertise
	if n.tls != nil {
		listener = tls.NewListener(listener, n.tls)
	}
	if host == "" && address.IP.IsUnspecified() {
		host, err = os.Hostname()
	} else if host == "" {
		host, _, err = net.SplitHostPort(n.peering.listen)
	}
	n.cluster = cluster.New(cluster.Config{
		Store: n.store, Dir: n.dataDir, Listener: listener, Join: n.peering.join, Founders: n.peering.founders, Security: security, Log: n.log,
		PeerAddress: net.JoinHostPort(host, strconv.Itoa(address.Port)), ClientAddress: net.JoinHostPort(host, strconv.Itoa(config.Port)),
	})
	config.Cluster = n.cluster
	return err
}

// offerPolicies takes the place of installing the policy file in a cluster.
func (n *node) offerPolicies(text []byte) error {
	if n.cluster == nil {
		n.policyText = text
		return nil
	}
	return n.cluster.OfferFile(text, true)
}

// startPeering makes the node ready as soon as its role allows. failed is closed if it cannot go on.
func (n *node) startPeering(ctx context.Context) (failed <-chan struct{}, err error) {
	if n.cluster == nil {
		if n.peering.primary != "" {
			n.replication.Follow(n.peering.primary, false)
		}
		if n.host.Edge != nil {
			err = n.host.Edge.Start(n.host.Deliver)
		}
		if err == nil {
			n.becomeReady(ctx)
		}
		return nil, err
	}
	if err := n.cluster.Start(n.host.ClusterHandlers()); err != nil {
		return nil, err
	}
	// Clients must not find a policy missing that the file has.
	n.host.SetLoading(n.policyText != nil)
	go func() {
		for n.cluster.AwaitReady(ctx) && n.policyText != nil {
			err := n.cluster.OfferFile(n.policyText, false)
			if err == nil || errors.Is(err, cluster.ErrRefused) {
				if err != nil {
					n.log.Error("the policy file is refused; the cluster's policies stay", "cause", err)
				}
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		if ctx.Err() == nil {
			n.becomeReady(ctx)
		}
	}()
	return n.cluster.Failed(), nil
}

// stopPeering hands the node's slots over while it still serves, then drains its clients.
func (n *node) stopPeering(drain func()) error {
	if n.cluster == nil {
		drain()
		if n.host.Edge != nil {
			n.host.Edge.Stop()
		}
		return nil
	}
	err := n.cluster.Err()
	n.cluster.Leave()
	drain()
	n.cluster.Stop()
	if errors.Is(err, cluster.ErrRemoved) {
		n.log.Warn(err.Error())
		return nil
	}
	return err
}

package main

import (
	"context"
	"fmt"
	"path/filepath"

	"limitd/engine"
	"limitd/engine/policy"
	"limitd/persist"
)

// openDataDir opens --data-dir, if it is set, and returns the clock that the store must run on.
func (n *node) openDataDir() (engine.Clock, error) {
	if n.dataDir == "" {
		return engine.SystemClock(), nil
	}
	path, err := filepath.Abs(n.dataDir)
	if err != nil {
		return nil, err
	}
	n.snapshots, err = persist.Open(persist.Config{Path: path, Clock: engine.SystemClock(), Interval: n.snapshotInterval, Log: n.log})
	if err != nil {
		return nil, err
	}
	return n.snapshots.Clock, nil
}

// load restores the last snapshot while clients are told to wait, and starts taking new ones.
func (n *node) load(ctx context.Context) error {
	if n.snapshots == nil {
		return nil
	}
	if err := n.snapshots.Load(ctx, n.store); err != nil {
		return err
	}
	if mode := n.store.Policies().ServerMode(); mode != policy.Enforce {
		n.log.Warn("no limit is enforced until CONFIG SET mode enforce", "mode", mode)
	}
	go n.snapshots.Run(context.WithoutCancel(ctx)) // also while a stopping node hands its slots over
	return nil
}

func (n *node) lastSnapshot() error {
	if n.snapshots == nil || n.skipLastSnapshot.Load() {
		return nil
	}
	if err := n.snapshots.Save(); err != nil {
		return fmt.Errorf("the last snapshot failed, so changes of the last %s are lost: %w", n.snapshots.Status().Age, err)
	}
	n.log.Info("wrote the last snapshot")
	return nil
}

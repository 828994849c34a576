package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"limitd/internal/sys"
)

// listen opens the address that a flag names. Unless open is set, that must be loopback.
func listen(flagName, address string, open bool) (_ net.Listener, port int, err error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || address == "" {
		return nil, 0, errors.Join(fmt.Errorf("%s %q is not an address such as 127.0.0.1:6379 or :6379", flagName, address), err)
	}
	if !open && !resolved.IP.IsLoopback() {
		return nil, 0, fmt.Errorf("%s %s can be reached from other machines: set --password (or LIMITD_PASSWORD), "+
			"or --no-auth if all who can reach it are trusted", flagName, address)
	}
	listener, err := sys.ListenConfig().Listen(context.Background(), "tcp", resolved.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, 0, fmt.Errorf("%s is in use: stop what listens there, or pick another address with %s", address, flagName)
	} else if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", flagName, err)
	}
	return listener, listener.Addr().(*net.TCPAddr).Port, nil
}

package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const limit = 5

type verdict struct {
	allowed   bool
	remaining int
	retry     time.Duration
}

type subject struct {
	take  func(key string) (verdict, error)
	reset func(key string) error // nil where the library has none
}

func newKey() string { return "swapin" + rand.Text()[:12] }

// guard turns a panic into an error: some libraries panic on a reply of the wrong type.
func guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}

// scriptFlush uses a bare socket, so that it does not depend on the client under test.
func scriptFlush(addr string) error {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Fprint(c, "*2\r\n$6\r\nSCRIPT\r\n$5\r\nFLUSH\r\n")
	if line, err := bufio.NewReader(c).ReadString('\n'); line != "+OK\r\n" {
		return errors.Join(fmt.Errorf("SCRIPT FLUSH: %q", line), err)
	}
	return nil
}

// contract checks a limiter of 5 per window. wait is the retry-after expected when the window is a minute.
func contract(addr string, wait time.Duration, build func(window time.Duration) (subject, error)) error {
	s, err := build(time.Minute)
	if err != nil {
		return err
	}
	eight := func(key, phase string) error {
		for i := 1; i <= 8; i++ {
			v, err := s.take(key)
			if err != nil {
				return fmt.Errorf("%s: call %d: %w", phase, i, err)
			}
			badRetry := v.retry < wait-11*time.Second || v.retry > wait+time.Second
			if v.allowed != (i <= limit) || v.remaining != max(0, limit-i) || !v.allowed && badRetry {
				return fmt.Errorf("%s: call %d: allowed %v, remaining %d, retry-after %v", phase, i, v.allowed, v.remaining, v.retry)
			}
		}
		return nil
	}
	key := newKey()
	if err := eight(key, "sequential"); err != nil {
		return err
	}
	if s.reset != nil {
		if err := s.reset(key); err != nil {
			return fmt.Errorf("reset: %w", err)
		}
		if err := eight(key, "after reset"); err != nil {
			return err
		}
	}

	var wg sync.WaitGroup
	var got [50]verdict
	var errs [50]error
	shared := newKey()
	for i := range got {
		wg.Go(func() { errs[i] = guard(func() (err error) { got[i], err = s.take(shared); return }) })
	}
	wg.Wait()
	admitted := 0
	for i, v := range got {
		if errs[i] != nil {
			return fmt.Errorf("concurrent: %w", errs[i])
		}
		if v.allowed {
			admitted++
		}
	}
	if admitted != limit {
		return fmt.Errorf("admitted %d of 50 concurrent, want %d", admitted, limit)
	}

	if err := scriptFlush(addr); err != nil {
		return err
	}
	if v, err := s.take(key); err != nil || v.allowed {
		return errors.Join(fmt.Errorf("spent key after SCRIPT FLUSH: allowed %v", v.allowed), err)
	}
	if err := eight(newKey(), "after SCRIPT FLUSH"); err != nil {
		return err
	}

	if s, err = build(time.Second); err != nil {
		return err
	}
	key = newKey()
	for i := 0; ; i++ {
		v, err := s.take(key)
		if err != nil || i == 50 {
			return errors.Join(fmt.Errorf("1 s window: no refusal in %d calls", i), err)
		}
		if !v.allowed {
			break
		}
	}
	time.Sleep(1200 * time.Millisecond)
	if v, err := s.take(key); err != nil || !v.allowed {
		return errors.Join(fmt.Errorf("once the window has passed: allowed %v", v.allowed), err)
	}
	return nil
}

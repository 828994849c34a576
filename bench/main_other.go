//go:build !linux

package main

import "log"

func main() {
	log.Fatal("bench runs on Linux only: it pins processes to cores and reads their use from /proc")
}

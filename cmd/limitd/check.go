package main

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"limitd/engine/policy"
)

// check validates a policy file.
func check(args []string) error {
	if len(args) != 1 || strings.HasPrefix(args[0], "-") {
		return usageError{errors.New("usage: limitd check FILE")}
	}
	text, err := policy.ReadFile(args[0])
	if err != nil {
		return err
	}
	file, err := policy.ParseFile(args[0], text, new(atomic.Int64))
	if err != nil {
		return err
	}
	policies, overrides := file.Size()
	fmt.Printf("%s is valid (policies: %d, overrides: %d)\n", args[0], policies, overrides)
	return nil
}

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"limitd/server/node"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxPasswordSize keeps AUTH well within the limit on a command before it.
const maxPasswordSize = 4 << 10

// secret is a password, given directly or in a file.
type secret struct{ flag, value, file string }

func (s *secret) define(flags *flag.FlagSet, name, purpose string) {
	s.flag = "--" + name
	flags.StringVar(&s.value, name, "", "the `password` "+purpose)
	flags.StringVar(&s.file, name+"-file", "", "a `file` that holds "+s.flag)
}

func (s *secret) read() (password string, err error) {
	password = s.value
	switch {
	case s.file != "" && s.value != "":
		return "", fmt.Errorf("give %s or %[1]s-file, not both", s.flag)
	case s.file != "":
		if password, err = readPasswordFile(s.file); err != nil {
			return "", fmt.Errorf("%s-file: %w", s.flag, err)
		}
	}
	if len(password) > maxPasswordSize {
		return "", fmt.Errorf("%s is longer than 4 KiB", s.flag)
	}
	return password, nil
}

// readPasswordFile returns the file's one line, without what editors put around it.
func readPasswordFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	password := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		return "", err
	case password == "":
		return "", fmt.Errorf("%s is empty", path)
	case strings.ContainsAny(password, "\r\n"):
		return "", fmt.Errorf("%s has more than one line; keep only the password in it", path)
	}
	return password, nil
}

func (o *options) passwords() (p node.Passwords, err error) {
	if p.User, err = o.password.read(); err != nil {
		return p, err
	}
	p.Admin, err = o.admin.read()
	if err == nil && p.Admin != "" && p.Admin == p.User {
		err = errors.New("--admin-password must differ from --password, or every client is an admin")
	}
	return p, err
}

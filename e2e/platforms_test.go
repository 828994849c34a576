package e2e

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// checkedPackages is an importer of the packages that have been checked so far.
type checkedPackages map[string]*types.Package

// Import also finds what the standard library has vendored.
func (c checkedPackages) Import(path string) (*types.Package, error) {
	for _, name := range []string{path, "vendor/" + path} {
		if found := c[name]; found != nil {
			return found, nil
		}
	}
	return nil, os.ErrNotExist
}

// The compiler's own checks, without the minutes that it takes to make code for each platform.
func TestOtherPlatformsTypeCheck(t *testing.T) {
	for _, platform := range []string{"windows/amd64", "darwin/arm64", "linux/arm64"} {
		t.Run(platform, func(t *testing.T) {
			system, processor, _ := strings.Cut(platform, "/")
			list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,Standard", "./...")
			list.Dir, list.Stderr, list.Env = "..", t.Output(), append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor)
			output, err := list.Output()
			must(t, err)

			positions, checked := token.NewFileSet(), checkedPackages{"unsafe": types.Unsafe}
			// Each package is listed after those that it imports.
			for packages := json.NewDecoder(strings.NewReader(string(output))); packages.More(); {
				var p struct {
					ImportPath, Dir string
					GoFiles         []string
					Standard        bool
				}
				must(t, packages.Decode(&p))
				if p.ImportPath == "unsafe" {
					continue
				}
				var files []*ast.File
				for _, name := range p.GoFiles {
					file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
					must(t, err)
					files = append(files, file)
				}
				config := types.Config{Importer: checked, IgnoreFuncBodies: p.Standard, Sizes: types.SizesFor("gc", processor)}
				checked[p.ImportPath], err = config.Check(p.ImportPath, positions, files, nil)
				must(t, err)
			}
			if checked["limitd/cmd/limitd"] == nil {
				t.Error("the program was not checked")
			}
		})
	}
}

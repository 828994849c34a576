// Package layout_test holds the module's imports to the table in docs/internals.md.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var module = os.DirFS("../..")

// layers gives each package that the table names the number of its row.
type layers map[string]int

func readLayers(t *testing.T) layers {
	page, err := fs.ReadFile(module, "docs/internals.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "## Layout")
	table, _, _ = strings.Cut(table, "\n## ")
	rows := layers{}
	for row, cell := range regexp.MustCompile(`(?m)^\|[^|]+`).FindAllString(table, -1) {
		for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cell, -1) {
			if _, err := fs.Stat(module, name[1]); err != nil {
				t.Errorf("the table names a package that is not there: %v", err)
			}
			rows[name[1]] = row
		}
	}
	return rows
}

// row returns that of a package, or else of the nearest folder above it that the table names.
func (l layers) row(t *testing.T, name string) int {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if row, named := l[folder]; named {
			return row
		}
	}
	t.Fatalf("%s is not in the table", name)
	return 0
}

// allowedIn has the only packages that may import each of these.
var allowedIn = map[string]*regexp.Regexp{
	"unsafe": regexp.MustCompile(`^internal/sys$`),
	"C":      regexp.MustCompile(`^$`),
}

// forbiddenIn has what the table says that a package does without.
var forbiddenIn = map[string]*regexp.Regexp{
	"commands/lua":      regexp.MustCompile(`^limitd/(engine|internal/resp)`),
	"engine/limiter":    regexp.MustCompile(`^(sync|os|net)$`),
	"engine/collection": regexp.MustCompile(`^(sync|os|net|time)$`),
}

func TestImportsPointDownTheTable(t *testing.T) {
	rows, own := readLayers(t), 0
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if entry != nil && entry.IsDir() && (name == "e2e" || name == ".git") {
			return fs.SkipDir // neither is a part of the module
		} else if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from := path.Dir(name)
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if to, isOwn := strings.CutPrefix(imported, "limitd/"); isOwn {
				own++
				if rows.row(t, to) < rows.row(t, from) {
					t.Errorf("%s imports %s, which is above it", name, to)
				}
			}
			if only, not := allowedIn[imported], forbiddenIn[from]; only != nil && !only.MatchString(from) || not != nil && not.MatchString(imported) {
				t.Errorf("%s may not import %s", name, imported)
			}
		}
		return nil
	})
	if err != nil || own == 0 {
		t.Fatalf("found %d imports: %v", own, err)
	}
}

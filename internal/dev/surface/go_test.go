//go:build linux && cgo

package surface

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

const module = "github.com/gputl/gputl/"

func TestGoAPI(t *testing.T) {
	list := exec.Command("go", "list", "-export", "-f={{.ImportPath}} {{.Export}}",
		module+"collector/...", module+"health/...", module+"policy/...", module+"registry/...")
	exports := map[string]string{}
	for line := range strings.Lines(string(Must(list.Output()))) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	openExport := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", openExport)
	var lines []string
	for path := range exports {
		scope := Must(compiled.Import(path)).Scope()
		for _, name := range scope.Names() {
			if token.IsExported(name) {
				lines = append(lines, describe(strings.TrimPrefix(path, module)+"."+name, scope.Lookup(name))...)
			}
		}
	}
	for _, line := range lines {
		Lacks(t, "a line of the public API", line, "internal/")
	}
	Promised(t, "testdata/go.txt", lines)
}

// text writes a type. It leaves out the names of parameters, which may change.
func text(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) })
	}
	list := func(tuple *types.Tuple) string {
		var all []string
		for v := range tuple.Variables() {
			all = append(all, text(v.Type()))
		}
		return strings.Join(all, ", ")
	}
	parameters := list(f.Params())
	if f.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func(%s) (%s)", parameters, list(f.Results()))
}

// describe returns a line for each thing that an exported name promises.
func describe(name string, object types.Object) (lines []string) {
	t := object.Type()
	if c, ok := object.(*types.Const); ok {
		return []string{fmt.Sprint(name, " const ", text(t), " = ", c.Val())}
	}
	if _, isType := object.(*types.TypeName); !isType {
		return []string{name + " " + text(t)}
	}
	switch u := t.Underlying().(type) {
	case *types.Interface: // An interface is one line, since a new method breaks its implementations.
		for m := range u.Methods() {
			name += "; " + m.Name() + " " + text(m.Type())
		}
		return []string{name}
	case *types.Struct:
		lines = []string{name + " struct"}
		if types.Comparable(t) {
			lines = append(lines, name+" is comparable")
		}
		for i := range u.NumFields() {
			if f := u.Field(i); f.Exported() {
				lines = append(lines, fmt.Sprint(name, ".", f.Name(), " ", text(f.Type())))
			}
		}
	case *types.Signature: // This is an option, whose parameter is private.
		lines = []string{name + " func"}
	default:
		lines = []string{name + " " + text(u)}
	}
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if m.Obj().Exported() {
			lines = append(lines, fmt.Sprint(name, ".", m.Obj().Name(), " ", text(m.Type())))
		}
	}
	return lines
}

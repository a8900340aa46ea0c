package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

const root = "../../.."

// forbid fails the test for each node, in the Go files of all modules, that breaks a rule.
func forbid(t *testing.T, advice string, breaksRule func(ast.Node) bool) {
	positions := token.NewFileSet()
	Check(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		for node := range ast.Preorder(Must(parser.ParseFile(positions, path, nil, parser.SkipObjectResolution))) {
			if breaksRule(node) {
				t.Errorf("%s: %s", strings.TrimPrefix(positions.Position(node.Pos()).String(), root+"/"), advice)
			}
		}
		return nil
	}))
}

func TestConditionsHideNoStatement(t *testing.T) {
	forbid(t, "only a declaration (:=) may come before a condition; give this step a line", func(node ast.Node) bool {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		}
		assignment, isAssignment := first.(*ast.AssignStmt)
		isDeclaration := isAssignment && assignment.Tok == token.DEFINE
		return first != nil && !isDeclaration
	})
}

func TestAssertionsCompareValues(t *testing.T) {
	forbid(t, "this says nothing when it fails; compare values, see testkit/assert.go", func(node ast.Node) bool {
		call, isCall := node.(*ast.CallExpr)
		if !isCall || !isName(call.Fun, "Equal") || len(call.Args) != 4 {
			return false
		}
		return isName(call.Args[3], "true", "false") && isCondition(call.Args[2])
	})
}

func isName(expression ast.Expr, names ...string) bool {
	name, ok := expression.(*ast.Ident)
	return ok && slices.Contains(names, name.Name)
}

// isCondition reports whether an expression reduces other values to a bool, as a comparison or strings.Contains does.
func isCondition(expression ast.Expr) bool {
	switch expression := expression.(type) {
	case *ast.BinaryExpr, *ast.UnaryExpr:
		return true
	case *ast.CallExpr:
		function, isSelector := expression.Fun.(*ast.SelectorExpr)
		return isSelector && isName(function.X, "strings", "bytes", "slices", "maps", "errors", "reflect")
	}
	return false
}

package policy

import (
	"errors"
	"slices"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// Mistakes returns each use of a field that a rule's gpu or node does not
// have. Such a rule fails when it gets that far, so an Engine prefers the policy that it has.
func (p *Policy) Mistakes() (mistakes []error) {
	for _, f := range p.functions() {
		node := &nodeView{snapshot: &gpu.Snapshot{GPUs: []gpu.GPU{{Workloads: make([]gpu.Workload, 1)}}}, report: &health.Report{}}
		if slices.ContainsFunc(p.checks, func(c *siteCheck) bool { return c.function == f }) {
			node.report = nil
		}
		tree := p.program.trees[f.Position().Filename()]
		walk(tree, func(n syntax.Node) {
			if def := definitionOf(n); def != nil && samePlace(def.Pos, f.Position()) {
				l := linter{tree: tree, values: map[*syntax.Ident]starlark.Value{}, found: &mistakes}
				l.follow(def, node.gpu(0), node)
			}
		})
	}
	return mistakes
}

func definitionOf(n syntax.Node) (def *resolve.Function) {
	switch n := n.(type) {
	case *syntax.DefStmt:
		def, _ = n.Function.(*resolve.Function)
	case *syntax.LambdaExpr:
		def, _ = n.Function.(*resolve.Function)
	}
	return def
}

// A linter follows a gpu and a node through the functions of one file.
type linter struct {
	tree *syntax.File
	// values holds a stand-in for each variable that is known to be one of the two, by its first mention.
	values map[*syntax.Ident]starlark.Value
	found  *[]error
}

func first(e syntax.Expr) *syntax.Ident {
	if id, ok := e.(*syntax.Ident); ok {
		if b, ok := id.Binding.(*resolve.Binding); ok {
			return b.First
		}
	}
	return nil
}

func (l *linter) follow(def *resolve.Function, args ...starlark.Value) {
	news := false
	for i, param := range def.Params[:min(len(args), len(def.Params))] {
		if id := first(param); id != nil && args[i] != nil && l.values[id] == nil {
			l.values[id], news = args[i], true
		}
	}
	for _, statement := range def.Body {
		if news {
			walk(statement, l.visit)
		}
	}
}

func (l *linter) visit(n syntax.Node) {
	switch n := n.(type) {
	case *syntax.AssignStmt:
		l.bind(n.LHS, l.valueOf(n.RHS))
	case *syntax.ForStmt:
		l.bindEach(n.Vars, n.X)
	case *syntax.Comprehension:
		for _, clause := range n.Clauses {
			if loop, ok := clause.(*syntax.ForClause); ok {
				l.bindEach(loop.Vars, loop.X)
			}
		}
	case *syntax.DotExpr:
		l.valueOf(n)
	case *syntax.CallExpr:
		var args []starlark.Value
		for _, arg := range n.Args {
			args = append(args, l.valueOf(arg))
		}
		for _, statement := range l.tree.Stmts {
			if def, ok := statement.(*syntax.DefStmt); ok && def.Name == first(n.Fn) {
				l.follow(definitionOf(def), args...)
			}
		}
	}
}

func (l *linter) bind(variable syntax.Expr, v starlark.Value) {
	if id := first(variable); id != nil {
		l.values[id] = v
	}
}

func (l *linter) bindEach(variable, over syntax.Expr) {
	var element starlark.Value
	if items, ok := l.valueOf(over).(*starlark.List); ok && items.Len() > 0 {
		element = items.Index(0)
	}
	l.bind(variable, element)
}

// valueOf returns the stand-in for an expression, or nil if there is no telling.
func (l *linter) valueOf(e syntax.Expr) starlark.Value {
	dot, ok := e.(*syntax.DotExpr)
	if !ok {
		return l.values[first(e)]
	}
	owner, ok := l.valueOf(dot.X).(starlark.HasAttrs)
	if !ok || !slices.Contains([]string{"gpu", "node", "struct"}, owner.Type()) {
		return nil
	}
	v, err := owner.Attr(dot.Name.Name)
	if err == nil {
		return v
	}
	if errors.As(err, new(starlark.NoSuchAttrError)) {
		err = noField("it", dot.Name.Name, owner.AttrNames())
	}
	mistake := errorAt(dot.Dot, "%v", err)
	if !slices.ContainsFunc(*l.found, func(e error) bool { return e.Error() == mistake.Error() }) {
		*l.found = append(*l.found, mistake)
	}
	return nil
}

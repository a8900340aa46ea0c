package slurm

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Controller is what the hooks need of slurmctld.
type Controller interface {
	// Nodes returns one node or, with "", all, as they were at one moment.
	Nodes(ctx context.Context, only string) ([]Node, error)
	// Update sets a node's fields, each given as name=value.
	Update(ctx context.Context, node string, fields ...string) error
	// Jobs returns the ids of the jobs on a node.
	Jobs(ctx context.Context, node string) (map[string]bool, error)
}

// A Node is one of Slurm's.
type Node struct {
	Name, Comment, Reason string
	// States are its state and flags, in lower case, such as "idle" and "drain".
	States []string
	// Gres is as in "gpu:a100:2,gpu:v100:2".
	Gres string
}

func (n *Node) hasGPUs() bool { return strings.Contains(n.Gres, "gpu") }

func (n *Node) is(states ...string) bool {
	return slices.ContainsFunc(states, func(state string) bool { return slices.Contains(n.States, state) })
}

// Commands is the Controller that runs Slurm's commands. It is their folder, or "" to look for them.
type Commands string

// usualFolders stand in for the PATH, which slurmd's hooks do not have.
var usualFolders = []string{"/usr/bin", "/usr/local/bin", "/opt/slurm/bin"}

func (c Commands) find(name string) (string, error) {
	if c != "" {
		return filepath.Join(string(c), name), nil
	}
	path, err := exec.LookPath(name)
	for i := 0; err != nil && i < len(usualFolders); i++ {
		path, err = exec.LookPath(filepath.Join(usualFolders[i], name))
	}
	if err != nil {
		return "", fmt.Errorf("cannot find %s; set --slurm-bin", name)
	}
	return path, nil
}

func (c Commands) run(ctx context.Context, name string, args ...string) (string, error) {
	path, err := c.find(name)
	if err != nil {
		return "", err
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stderr, cmd.WaitDelay = &complaints, time.Second
	// An administrator's own variables could narrow a list.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SINFO_") || strings.HasPrefix(v, "SQUEUE_") })
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.300s", name, err, strings.Join(strings.Fields(complaints.String()), " "))
	}
	return string(out), nil
}

// A reason or a comment may hold any printable character, and line breaks.
const fieldEnd, recordEnd = "\x1f", "\x1e"

// Nodes implements Controller.
func (c Commands) Nodes(ctx context.Context, only string) (nodes []Node, err error) {
	columns := []string{"NodeList", "StateComplete", "Gres", "Comment", "Reason"}
	args := []string{"--noheader", "--all", "--Node", "--Format=" + strings.Join(columns, ":0"+fieldEnd+",") + ":0" + recordEnd}
	if only != "" {
		args = append(args, "--nodes="+only)
	}
	out, err := c.run(ctx, "sinfo", args...)
	seen := map[string]bool{}
	for record := range strings.SplitSeq(out, recordEnd) {
		f := strings.Split(strings.TrimLeft(record, "\n"), fieldEnd)
		if len(f) != len(columns) || seen[f[0]] { // A node is listed once for each of its partitions.
			continue
		}
		seen[f[0]] = true
		n := Node{Name: f[0], States: strings.Split(strings.ToLower(f[1]), "+"), Gres: f[2], Comment: f[3], Reason: f[4]}
		if n.Comment == "(null)" {
			n.Comment = ""
		}
		nodes = append(nodes, n)
	}
	return nodes, err
}

// Update implements Controller.
func (c Commands) Update(ctx context.Context, node string, fields ...string) error {
	_, err := c.run(ctx, "scontrol", append([]string{"update", "nodename=" + node}, fields...)...)
	return err
}

// Jobs implements Controller.
func (c Commands) Jobs(ctx context.Context, node string) (map[string]bool, error) {
	out, err := c.run(ctx, "squeue", "--noheader", "--all", "--nodelist="+node, "--format=%A")
	jobs := map[string]bool{}
	for id := range strings.FieldsSeq(out) {
		jobs[id] = true
	}
	return jobs, err
}

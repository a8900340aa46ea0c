package cli

import (
	"cmp"
	"errors"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/policycheck"
)

// A subject is the policy and the GPUs that a command is about: gputld's, or those that its arguments name.
type subject struct {
	dir       *string
	dirFlag   *string
	report    *string
	simulated *string
}

func declareSubject(cmd *kingpin.CmdClause) subject {
	const dirHelp = "A policy folder to use without gputld. It needs --smi.report or --sim.gpus."
	return subject{
		dir:       cmd.Arg("dir", dirHelp).String(),
		dirFlag:   cmd.Flag("policy.dir", "The policy folder, as a flag in place of DIR.").PlaceHolder("DIR").String(),
		report:    cmd.Flag("smi.report", "Saved output of nvidia-smi -q or -q -x.").PlaceHolder("FILE").String(),
		simulated: cmd.Flag("sim.gpus", "GPUs to simulate, such as H100:4,T4.").PlaceHolder("LIST").String(),
	}
}

var errIncompleteSubject = errors.New(
	"give a policy folder and either --smi.report FILE or --sim.gpus H100:8, or none of them to ask gputld")

// list returns the GPUs, with what the policy has decided about them.
func (s subject) list(e *env) (api.GPUList, error) {
	dir := cmp.Or(*s.dir, *s.dirFlag)
	hasDir := dir != ""
	hasReport := *s.report != ""
	hasSimulated := *s.simulated != ""
	switch {
	case hasDir && hasReport && !hasSimulated:
		return policycheck.OnReport(dir, *s.report)
	case hasDir && hasSimulated && !hasReport:
		return policycheck.OnSimulated(dir, *s.simulated)
	case hasDir || hasReport || hasSimulated:
		return api.GPUList{}, exit{status: 2, err: errIncompleteSubject}
	}
	client, err := e.client()
	if err != nil {
		return api.GPUList{}, err
	}
	return withPolicy(e, client)
}

// withPolicy returns gputld's GPUs, and fails if gputld has no policy.
func withPolicy(e *env, c *api.Client) (api.GPUList, error) {
	list, err := c.GPUs(e.ctx)
	if err == nil && list.Policy == nil {
		err = errNoPolicy
	}
	return list, err
}

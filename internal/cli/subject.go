package cli

import (
	"cmp"
	"errors"

	"github.com/alecthomas/kingpin/v2"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/policycheck"
)

// A subject is the policy and the GPUs that a command is about: gputld's, or those that its arguments name.
type subject struct{ dir, dirFlag, report, simulated *string }

func declareSubject(cmd *kingpin.CmdClause) subject {
	return subject{
		dir:       cmd.Arg("dir", "A policy folder to use in place of gputld, with one of the flags for its GPUs.").String(),
		dirFlag:   cmd.Flag("policy.dir", "The same as DIR.").PlaceHolder("DIR").String(),
		report:    cmd.Flag("smi.report", "Saved output of nvidia-smi -q or -q -x.").PlaceHolder("FILE").String(),
		simulated: cmd.Flag("sim.gpus", "GPUs to simulate, such as H100:4,T4.").PlaceHolder("LIST").String(),
	}
}

// list returns GPUs that have a Policy.
func (s subject) list(e *env) (list api.GPUList, err error) {
	switch dir := cmp.Or(*s.dir, *s.dirFlag); {
	case dir+*s.report+*s.simulated == "":
	case dir == "" || (*s.report == "") == (*s.simulated == ""):
		return list, exit{2, errors.New("give a policy folder and either --smi.report FILE or --sim.gpus H100:8, or none of them to ask gputld")}
	case *s.report != "":
		return policycheck.OnReport(dir, *s.report)
	default:
		return policycheck.OnSimulated(dir, *s.simulated)
	}
	c, err := e.client()
	if err != nil {
		return list, err
	}
	return withPolicy(e, c)
}

func withPolicy(e *env, c *api.Client) (api.GPUList, error) {
	list, err := c.GPUs(e.ctx)
	if err == nil && list.Policy == nil {
		err = errNoPolicy
	}
	return list, err
}

package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/alecthomas/units"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/cli/allocate"
	"github.com/gputl/gputl/internal/render/text"
)

func declareAllocate(d declarer) {
	cmd := d.command(manage, "allocate", "Pick the best free GPUs of a pool. It reserves nothing, so two callers can get the same ones.",
		"allocate --pool production --count 2 --min-memory 40GiB", "allocate --pool basic --tags ml --env")
	var r allocate.Request
	cmd.Flag("pool", "The pool to pick from.").Required().HintAction(d.poolHints()).StringVar(&r.Pool)
	cmd.Flag("count", "How many GPUs.").Short('n').Default("1").IntVar(&r.Count)
	memory := cmd.Flag("min-memory", "The least that each must have in all, such as 40GiB or 80GB.").PlaceHolder("SIZE").String()
	tags := cmd.Flag("tags", "Tags that each must have.").PlaceHolder("A,B").String()
	asVariable := cmd.Flag("env", "Print only CUDA_VISIBLE_DEVICES=UUID,...").Bool()
	d.asks(cmd, func(e *env, c *api.Client) (err error) {
		if r.MinMemoryBytes, err = parseSize(*memory); err != nil {
			return exit{2, err}
		}
		if r.Tags = splitList(*tags); r.Count < 1 {
			return exit{2, errors.New("--count must be 1 or more")}
		}
		list, err := withPolicy(e, c)
		if err != nil {
			return err
		}
		result, failure := allocate.Pick(list, r)
		if !plainUUIDs.MatchString(result.CUDAVisibleDevices) {
			return fmt.Errorf("%q is not a list of UUIDs, so a shell must not be given it", result.CUDAVisibleDevices)
		}
		return errors.Join(failure, e.report(result, func(p *printer) {
			// A script reads standard output, so that has the variable or nothing.
			aside := p
			if *asVariable || failure != nil {
				aside = newPrinter(os.Stderr)
			}
			printWarnings(aside, list)
			if failure != nil {
				printRefusals(aside, list, result.Refused)
				return
			}
			if !*asVariable {
				printPicked(p, result)
			}
			p.write("CUDA_VISIBLE_DEVICES=" + result.CUDAVisibleDevices + "\n")
		}))
	})
}

var plainUUIDs = regexp.MustCompile(`^[\w,-]*$`)

// parseSize takes GiB and Gi for powers of two, and GB and G for powers of ten.
func parseSize(text string) (float64, error) {
	if text == "" {
		return 0, nil
	}
	size := strings.ToUpper(strings.ReplaceAll(text, " ", ""))
	bytes, err := units.ParseStrictBytes(strings.ReplaceAll(strings.TrimSuffix(size, "B"), "I", "i") + "B")
	if err != nil || bytes < 1e6 {
		return 0, fmt.Errorf("--min-memory is a size such as 40GiB or 80GB, not %.40q", text)
	}
	return float64(bytes), nil
}

func printPicked(p *printer, result allocate.Result) {
	var rows [][]cell
	for _, g := range result.GPUs {
		rows = append(rows, cells(text.Name(g), text.OrDash(text.ShortModel(g.Model)), text.OrDash(text.Memory(g.Readings, "memory_")), text.OrDash(g.NUMANode.String())))
	}
	p.table([]string{"GPU", "MODEL", "MEMORY", "NUMA"}, rows, 1)
	p.blank()
	share := map[string]string{"nvlink": "They share NVLink.", "numa_node": "They share a NUMA node."}[result.Share]
	p.line(dim, "%s", text.Join(" ", share, "Nothing is reserved."))
}

// printRefusals names together the GPUs that are refused for the same reason.
func printRefusals(p *printer, list api.GPUList, refused []allocate.Refusal) {
	var reasons []string
	gpus := map[string][]string{}
	for _, r := range refused {
		if gpus[r.Reason] == nil {
			reasons = append(reasons, r.Reason)
		}
		gpus[r.Reason] = append(gpus[r.Reason], r.UUID)
	}
	for _, reason := range reasons {
		p.line(plain, "GPU %s: %s", text.Names(list, gpus[reason]...), reason)
	}
}

package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A gresFile is one GPU of gres.conf.
type gresFile struct{ kind, minor string }

var minorOfFile = regexp.MustCompile(`/nvidia(\d+)$`)

// detectOrder reads from gres.conf how Slurm numbers this node's GPUs.
func (h *Hooks) detectOrder(ctx context.Context) string {
	conf, _ := os.ReadFile(filepath.Join(filepath.Dir(cmp.Or(h.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf")), "gres.conf"))
	files, detector := parseGres(string(conf), h.Node)
	byNVML := detector == "nvml" || detector == "full"
	switch {
	case byNVML && len(files) == 0:
		return OrderPCI
	case len(files) == 0:
		return OrderFile
	case byNVML: // Slurm leaves out the GPUs that are not listed, and numbers the rest along the bus.
		onBus := h.minorsAlongTheBus()
		slices.SortStableFunc(files, func(a, b gresFile) int { return slices.Index(onBus, a.minor) - slices.Index(onBus, b.minor) })
	case detector == "nvidia":
		slices.SortFunc(files, func(a, b gresFile) int { return cmp.Or(len(a.minor)-len(b.minor), strings.Compare(a.minor, b.minor)) })
	case slices.ContainsFunc(files, func(f gresFile) bool { return f.kind != files[0].kind }):
		// GPUs of several types are in the order of the node's Gres= in slurm.conf.
		ctx, cancel := context.WithTimeout(ctx, daemonTimeout)
		defer cancel()
		self, err := h.self(ctx)
		if err != nil {
			h.Warn(fmt.Errorf("taking GPU types in the order of gres.conf: %w", err))
		}
		rank := func(f gresFile) int { return strings.Index(strings.ToLower(self.Gres), "gpu:"+f.kind+":") }
		slices.SortStableFunc(files, func(a, b gresFile) int { return rank(a) - rank(b) })
	}
	var minors []string
	for _, f := range files {
		minors = append(minors, f.minor)
	}
	return strings.Join(minors, ",")
}

var minorLine = regexp.MustCompile(`Device Minor:\s*(\d+)`)

// minorsAlongTheBus reads the driver's folders, which are named by PCI address.
func (h *Hooks) minorsAlongTheBus() (minors []string) {
	paths, _ := filepath.Glob(filepath.Join(h.Procfs, "driver/nvidia/gpus/*/information"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		if m := minorLine.FindSubmatch(text); m != nil {
			minors = append(minors, string(m[1]))
		}
	}
	return minors
}

var spacedEquals = regexp.MustCompile(`\s*=\s*`)

// parseGres returns a node's GPUs as they are listed, and its AutoDetect.
func parseGres(conf, node string) (files []gresFile, detector string) {
	var ofAll, ofNode string
	for line := range strings.Lines(strings.ReplaceAll(conf, "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		keys := map[string]string{}
		for pair := range strings.FieldsSeq(spacedEquals.ReplaceAllString(line, "=")) {
			key, value, _ := strings.Cut(pair, "=")
			keys[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
		switch names := keys["nodename"]; {
		case names == "":
			ofAll = cmp.Or(keys["autodetect"], ofAll)
		case slices.Contains(expand(names), node):
			ofNode = cmp.Or(keys["autodetect"], ofNode)
		default:
			continue
		}
		for _, file := range expand(cmp.Or(keys["file"], keys["files"])) {
			if m := minorOfFile.FindStringSubmatch(file); m != nil && strings.EqualFold(keys["name"], "gpu") {
				files = append(files, gresFile{strings.ToLower(keys["type"]), m[1]})
			}
		}
	}
	return files, strings.ToLower(cmp.Or(ofNode, ofAll))
}

var (
	listItem   = regexp.MustCompile(`(?:[^,\[]|\[[^\]]*\])+`)
	firstRange = regexp.MustCompile(`^([^\[]*)\[([^\]]*)\](.*)$`)
)

// expand writes out one of Slurm's lists, such as "n[08-10,12],login".
func expand(list string) (names []string) {
	const most = 1 << 17
	for _, item := range listItem.FindAllString(list, -1) {
		m := firstRange.FindStringSubmatch(item)
		if m == nil {
			names = append(names, item)
			continue
		}
		for span := range strings.SplitSeq(m[2], ",") {
			from, to, _ := strings.Cut(span, "-")
			n, _ := strconv.Atoi(from)
			last, _ := strconv.Atoi(cmp.Or(to, from))
			for ; n <= last && len(names) < most; n++ {
				names = append(names, expand(fmt.Sprintf("%s%0*d%s", m[1], len(from), n, m[3]))...)
			}
		}
	}
	return names
}

package slurm

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// A gresConf is what gres.conf says about the GPUs of one node.
type gresConf struct {
	gpus []gresGPU
	// autoDetect is in lower case.
	autoDetect string
}

// A gresGPU is what Slurm gives one number: one file of a File, or all the files of a MultipleFiles.
type gresGPU struct {
	// typeName is in lower case.
	typeName string
	files    []string
}

// readGresConf reads a gres.conf for a node. A missing file is no error, as it is none for Slurm.
func readGresConf(path, node string) (gresConf, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return gresConf{}, nil
	}
	lines, err := readConf(path, nil)
	if err != nil {
		return gresConf{}, err
	}

	var everyNode, thisNode gresConf
	for _, line := range lines {
		firstKey, values, err := parsePairs(line.text)
		if err != nil {
			return gresConf{}, line.wrap(err)
		}
		switch {
		case firstKey == "autodetect" && len(values) == 1:
			everyNode.autoDetect = values["autodetect"]
		case firstKey == "name" && values["nodename"] == "":
			// Slurm ignores an AutoDetect on such a line.
			err = everyNode.addGPUs(values)
		case firstKey != "nodename":
			err = errors.New("a line must start with NodeName or else Name, or have AutoDetect alone")
		case listsNode(values["nodename"], node):
			thisNode.autoDetect = cmp.Or(values["autodetect"], thisNode.autoDetect)
			err = thisNode.addGPUs(values)
		}
		if err != nil {
			return gresConf{}, line.wrap(err)
		}
	}
	return gresConf{
		// Slurm puts the lines with no NodeName first, wherever they are in the file.
		gpus:       slices.Concat(everyNode.gpus, thisNode.gpus),
		autoDetect: strings.ToLower(cmp.Or(thisNode.autoDetect, everyNode.autoDetect)),
	}, nil
}

// listsNode reports whether a list of nodes has a node. A malformed list has none, as it has none for Slurm.
func listsNode(list, node string) bool {
	nodes, err := expandHostlist(list)
	return err == nil && slices.Contains(nodes, node)
}

// addGPUs adds the GPUs of one line, if it has any.
func (c *gresConf) addGPUs(values map[string]string) error {
	if !strings.EqualFold(values["name"], "gpu") {
		return nil
	}
	single := cmp.Or(values["file"], values["files"])
	multiple := values["multiplefiles"]
	if single != "" && multiple != "" {
		return errors.New("a line cannot have both File and MultipleFiles")
	}
	files, err := expandHostlist(cmp.Or(single, multiple))
	if err != nil {
		return err
	}
	typeName := strings.ToLower(values["type"])
	if multiple != "" {
		c.gpus = append(c.gpus, gresGPU{typeName: typeName, files: files})
		return nil
	}
	for _, file := range files {
		c.gpus = append(c.gpus, gresGPU{typeName: typeName, files: []string{file}})
	}
	return nil
}

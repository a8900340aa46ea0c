package product

import (
	"path"
	"slices"
)

var displayServers = []string{
	"X", "Xorg", "Xwayland", "gnome-shell", "kwin_x11", "kwin_wayland", "plasmashell", "dwm.exe",
}

// IsDisplayServer reports whether a program draws the desktop. Such a program is on a workstation's GPUs
// even when nobody computes on them.
func IsDisplayServer(name string) bool {
	return slices.Contains(displayServers, path.Base(name))
}

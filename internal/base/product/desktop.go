package product

import (
	"path"
	"slices"
)

// IsDisplayServer reports whether a program is one that is on a workstation's GPUs whether or not anyone computes.
func IsDisplayServer(name string) bool {
	return slices.Contains([]string{"X", "Xorg", "Xwayland", "gnome-shell", "kwin_x11", "kwin_wayland", "plasmashell", "dwm.exe"}, path.Base(name))
}

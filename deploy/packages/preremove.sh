#!/bin/sh
# This stops gputld when the package is removed, but not when it is upgraded.
# /var/lib/gputl always stays, since it holds the findings and the registrations.
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
	systemctl disable --now gputld.service || true
fi

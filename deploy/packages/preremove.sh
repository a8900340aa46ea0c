#!/bin/sh
# Not for an upgrade. /var/lib/gputl always stays, since it has the findings and the registrations.
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
	systemctl disable --now gputld.service || true
fi

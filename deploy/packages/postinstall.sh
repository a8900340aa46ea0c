#!/bin/sh
# This starts gputld after a first installation, and restarts it after an upgrade.
# dpkg passes "configure" and the previous version, if there is one. rpm passes the number of installed versions.
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ "$1" = 1 ] || [ "$1:$2" = configure: ]; then
	systemctl enable --now gputld.service
else
	systemctl try-restart gputld.service
fi || echo "gputld has not started; see: systemctl status gputld" >&2

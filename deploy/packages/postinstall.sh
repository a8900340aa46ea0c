#!/bin/sh
# dpkg says "configure" and the version before, if any. rpm says how many versions there now are.
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ "$1" = 1 ] || [ "$1:$2" = configure: ]; then
	systemctl enable --now gputld.service
else
	systemctl try-restart gputld.service
fi || echo "gputld has not started; see: systemctl status gputld" >&2

#!/usr/bin/env bash
# Installs ShellCheck, strace and libfaketime from Debian. Needs root.
set -euo pipefail

debian=(shellcheck strace libfaketime)
dpkg --status "${debian[@]}" &>/dev/null && exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${debian[@]}" >/dev/null

#!/usr/bin/env bash
# Installs PostgreSQL from Debian. Each test starts a server of its own. Needs root.
set -euo pipefail

debian=(postgresql openssl)
dpkg --status "${debian[@]}" &>/dev/null && exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${debian[@]}" >/dev/null

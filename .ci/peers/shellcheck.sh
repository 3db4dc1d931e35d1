#!/usr/bin/env bash
# Installs ShellCheck from Debian. Needs root.
set -euo pipefail

command -v shellcheck >/dev/null && exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends shellcheck >/dev/null

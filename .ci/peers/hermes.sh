#!/usr/bin/env bash
# Installs Hermes Agent into $KANBRIDGE_PEERS/hermes. Needs Python 3.11 to 3.13.
set -euo pipefail

packages=(hermes-agent==0.19.0 aiohttp==3.14.1)
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/hermes"

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "${packages[*]}" ]] && exit 0
rm -rf "$dir"
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
echo "${packages[*]}" >"$dir/installed"

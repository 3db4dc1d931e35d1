#!/usr/bin/env bash
# Installs Gitea from conda-forge into $KANBRIDGE_PEERS/gitea, and Git LFS from Debian. Needs root and micromamba.
set -euo pipefail

package=gitea=1.25.5
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/gitea"

if ! dpkg --status git-lfs &>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends git-lfs >/dev/null
fi

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$package" ]] && exit 0
rm -rf "$dir"
micromamba create --quiet --yes --prefix "$dir" --channel conda-forge --no-deps "$package"
echo "$package" >"$dir/installed"

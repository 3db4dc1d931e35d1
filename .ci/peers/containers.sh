#!/usr/bin/env bash
# Installs what .ci/containers.sh needs: Podman from Debian, and in $KANBRIDGE_PEERS/containers Docker Compose,
# actionlint and a minimal Debian that stands in for the public base image. Needs root and micromamba.
set -euo pipefail

debian=(podman buildah runc debootstrap curl jq procps systemd)
packages=(docker-compose=5.5.1 actionlint=1.7.12)
suite=bookworm
dir="${KANBRIDGE_PEERS:-$(cd "$(dirname "$0")/../.." && pwd)/.peers}/containers"

if ! dpkg --status "${debian[@]}" &>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${debian[@]}" >/dev/null
fi

[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$suite ${packages[*]}" ]] && exit 0
rm -rf --one-file-system "$dir"
micromamba create --yes --quiet --prefix "$dir" --channel conda-forge "${packages[@]}"
debootstrap --variant=minbase "$suite" "$dir/base" >/dev/null
tar -cf "$dir/base.tar" -C "$dir/base" --exclude='*.deb' --exclude='./var/lib/apt/lists/*' .
rm -rf --one-file-system "$dir/base"
echo "$suite ${packages[*]}" >"$dir/installed"

#!/usr/bin/env bash
# Packs a binary for release, once it has shown the tag's version and run the demo.
# Usage: deploy/package.sh BINARY TAG TARGET OUT_DIR
set -euo pipefail

binary=$1 tag=$2 target=$3 out=$4
root=$(cd "$(dirname "$0")/.." && pwd)
version=$("$binary" --version)
if [[ "$version" != "kanbridge ${tag#v}" ]]; then
  echo "The tag is $tag, but the binary is $version; set the version in Cargo.toml." >&2
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
name="kanbridge-$tag-$target"
package="$scratch/$name"
mkdir -p "$package/completions" "$out"
cp "$binary" "$package/kanbridge"
cp -R "$root"/{README.md,LICENSE,config.example.toml,docs,deploy/kanbridge.service} "$package"
KANBRIDGE_LISTEN=127.0.0.1:0 "$package/kanbridge" demo "$scratch/demo" >/dev/null
"$binary" completions bash >"$package/completions/kanbridge.bash"
"$binary" completions fish >"$package/completions/kanbridge.fish"
"$binary" completions zsh >"$package/completions/_kanbridge"
tar -czf "$out/$name.tar.gz" -C "$scratch" "$name"

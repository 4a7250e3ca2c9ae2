#!/usr/bin/env bash
# Unpacks Debian's arm64 Python into a folder. It needs no root and leaves the system's apt alone.
set -euo pipefail

mkdir -p "$1"
root=$(realpath "$1")
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial
touch "$state/status"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
  -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
  -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true)
# A third-party source may have nothing for arm64; the download fails if that matters.
"${apt[@]}" update || true
"${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6

for package in "$state"/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done
# Debian 13 and later leave this link, which leads to the loader, to the installer.
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"

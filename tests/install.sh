#!/bin/sh
# Installs what runs the kernels that this processor lacks, and what checks the page of `paint`.
# It needs Debian, and root.
set -eu
missing=
command -v qemu-aarch64 >/dev/null || missing="$missing qemu-user"
command -v aarch64-linux-gnu-g++ >/dev/null || missing="$missing g++-aarch64-linux-gnu"
[ -d /usr/include/simde ] || missing="$missing libsimde-dev"
command -v wine >/dev/null || [ "$(uname -m)" != x86_64 ] || missing="$missing wine wine64"
command -v chromium >/dev/null || missing="$missing chromium"
command -v firefox-esr >/dev/null || command -v firefox >/dev/null || missing="$missing firefox-esr"
command -v npm >/dev/null || missing="$missing npm"
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "Some checks cannot run without these Debian packages:$missing"
  exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing

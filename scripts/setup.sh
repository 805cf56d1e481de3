# shellcheck shell=bash
# What the scripts share. They work from the top of the checkout, and build in $TWINVM_BUILD.

set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
build=${TWINVM_BUILD:-build}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# install_packages GROUP... installs what is missing of those groups in scripts/packages.
install_packages() {
  local group package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. scripts/packages lists what is needed." >&2
    return
  fi
  while read -r group package; do
    if [[ $group && " $* " == *" $group "* ]] &&
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done <scripts/packages
  ((${#missing[@]})) || return 0

  echo "Installing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo: have root install them, then run this again"
    as_root=(sudo)
  fi
  # One broken source should not stop an installation from the others.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y --no-install-recommends install "${missing[@]}" >/dev/null
}

# configure [CMAKE-OPTION...] keeps the generator and the options of an existing build folder.
# It fails without the test libraries, unless it is given -DTWINVM_TESTS=OFF.
configure() {
  CMAKE_GENERATOR=Ninja cmake -S . -B "$build" --log-level=WARNING -DTWINVM_TESTS=ON "$@" >/dev/null
}

# compile TARGET...
compile() {
  cmake --build "$build" --parallel "$(nproc)" --target "$@"
}

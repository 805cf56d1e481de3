# shellcheck shell=bash
# What the recipes share: Debian packages, fetched once and unpacked without root.

set -euo pipefail
shopt -s inherit_errexit
umask 022
PATH=$PATH:/usr/sbin:/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/twinvm

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need COMMAND:PACKAGE...
need() {
  local pair
  for pair; do
    command -v "${pair%:*}" >/dev/null || die "${pair%:*} is missing: install Debian's ${pair#*:}"
  done
}

need apt-get:apt dpkg-deb:dpkg cpio:cpio depmod:kmod xz:xz-utils flock:util-linux
mkdir -p "$cache/packages"
work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

# download PACKAGE [APT-OPTION...] leaves one .deb in the current folder. For a kernel's
# meta-package that is the kernel it stands for.
download() {
  local package=$1
  shift
  if [[ $package == linux-image-* ]]; then
    package=$(LC_ALL=C apt-cache "$@" depends "$package" |
      awk '/Depends: linux-image-/ && !found++ {print $2}') || return
  fi
  [[ $package ]] && apt-get -qq -o APT::Sandbox::User=root "$@" download "$package"
}

# Downloads with package lists of our own, for a system whose lists are missing or out of date.
download_afresh() {
  local options=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
  mkdir -p "$work/lists/partial"
  apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update && download "$1" "${options[@]}"
}

# unpacked PACKAGE prints the folder that holds the package's files.
unpacked() (
  local package=$1 tree=$cache/packages/$1
  exec 9>"$tree.lock"
  flock 9
  if [[ ! -d $tree ]]; then
    mkdir -p "$work/$package/files"
    cd "$work/$package"
    download "$package" 2>/dev/null || download_afresh "$package" >&2 ||
      die "cannot download $package from this system's Debian sources"
    # Graphics, sound and radio drivers are half of a kernel package and of no use to a guest.
    dpkg-deb --fsys-tarfile ./*.deb | tar -x -C files --no-same-owner \
      --exclude='*/kernel/drivers/'{gpu,media,infiniband,net/wireless,net/ethernet} \
      --exclude='*/kernel/sound'
    if [[ -d files/usr/lib && ! -e files/lib ]]; then ln -s usr/lib files/lib; fi
    if [[ -d files/lib/modules ]]; then depmod -b files "$(ls files/lib/modules)"; fi
    mv files "$tree"
  fi
  echo "$tree"
)

# kernel_package FLAVOUR prints the name of Debian's package.
kernel_package() {
  case $1 in
    generic) echo linux-image-amd64 ;;
    cloud) echo linux-image-cloud-amd64 ;;
    6.12) echo linux-image-6.12-amd64 ;;
    *) die "there is no kernel '$1': choose generic, cloud or 6.12" ;;
  esac
}

# add_busybox ROOT starts a root file system with busybox and all its commands.
add_busybox() {
  local root=$1 busybox name
  busybox=$(find "$(unpacked busybox-static)" -type f -path '*/bin/busybox')
  mkdir -p "$root"/{bin,dev,etc,proc,sys}
  ln -s bin "$root/sbin"
  cp "$busybox" "$root/bin/busybox"
  for name in $("$busybox" --list); do
    [[ $name == busybox ]] || ln -s busybox "$root/bin/$name"
  done
}

# add_modules ROOT KERNEL MODULE... copies modules, and those they need, from an unpacked kernel.
# They are stored uncompressed, which spares an emulated processor the work.
add_modules() {
  local root=$1 kernel=$2 version files file
  shift 2
  version=$(ls "$kernel/lib/modules")
  files=$(modprobe -C /dev/null -d "$kernel" -S "$version" --show-depends -a "$@" |
    sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | sort -u)
  mkdir -p "$root/lib/modules/$version"
  cp "$kernel/lib/modules/$version"/modules.{order,builtin,builtin.modinfo} \
    "$root/lib/modules/$version"
  while read -r file; do
    xz --decompress --force --stdout "$file" >"$root/lib/modules/$version/$(basename "$file" .xz)"
  done <<<"$files"
  depmod -b "$root" "$version"
}

# pack ROOT writes an initramfs to stdout.
pack() {
  (cd "$1" && find . -print0 | sort -z | cpio --quiet --null -o -H newc -R 0:0)
}

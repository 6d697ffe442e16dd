#!/bin/sh
# Unpacks Debian's kernels for the guests, and a QEMU that emulates igb, into the folder
# given, unless they are there.
set -eu
. "$(dirname "$0")/../debian.sh"

kernels=$(realpath -m "$1")

# fetch_kernel NAME SUITE FLAVOUR leaves NAME/vmlinuz, and NAME/lib/modules ready for modprobe.
fetch_kernel() {
	[ ! -d "$kernels/$1" ] || return 0
	enter "$kernels/$1" "$2" amd64
	# Older kernels are one package. Newer ones are split into several.
	unpack $(apt-cache -c apt.conf depends --recurse --important "linux-image-$3" |
		grep -E "^linux-(base|image|binary|modules)-[0-9].*-$3\$")
	release=$(ls root/lib/modules)
	cp "$(find root -type f -name 'vmlinuz*' | head -n 1)" root/vmlinuz
	PATH=$PATH:/usr/sbin:/sbin depmod -b root "$release"
	leave
	echo "fetched Linux $release"
}

# fetch_qemu SUITE leaves qemu, a tree with the emulator and every library that it needs.
fetch_qemu() {
	[ ! -d "$kernels/qemu" ] || return 0
	enter "$kernels/qemu" "$1" amd64
	unpack $(with_dependencies qemu-system-x86)
	leave
	echo "fetched QEMU from $1"
}

fetch_kernel oldest bookworm cloud-amd64
fetch_kernel newest trixie-backports cloud-amd64
# The cloud flavour has no drivers for physical cards, and QEMU emulates igb from 8.0.
fetch_kernel cards trixie-backports amd64
fetch_qemu trixie

#!/bin/sh
# Unpacks Debian's kernels for the guests, and a QEMU that emulates igb, into the folder
# given, unless they are there. It needs no privileges, and uses this machine's Debian mirror
# without changing its apt.
set -eu

mkdir -p "$1"
cd "$1"
kernels=$PWD

# enter SUITE changes to a new folder, with an apt.conf that knows only that suite.
enter() {
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	if [ -z "$mirror" ]; then
		echo "apt knows no Debian mirror to fetch the guests' kernels from: add one, and run apt-get update" >&2
		exit 1
	fi
	work=$(mktemp -d "$kernels/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial empty/archives/partial root/usr/lib
	ln -s usr/lib root/lib
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $1 main" >sources.list
	cat >apt.conf <<-END
		Dir::Etc::SourceList "$work/sources.list";
		Dir::Etc::SourceParts "$work/empty";
		Dir::State::Lists "$work/lists";
		Dir::State::Status "/dev/null";
		Dir::Cache "$work/empty";
		APT::Architecture "amd64";
		APT::Sandbox::User "$(id -un)";
		#clear APT::Architectures;
		#clear APT::Update;
	END
	apt-get -qq -c apt.conf update --error-on=any
}

# unpack PACKAGE... downloads packages and unpacks them into root.
unpack() {
	apt-get -qq -c apt.conf download "$@"
	for package in *.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root
	done
}

# leave NAME gives root its final name.
leave() {
	chmod 755 root
	mv root "$kernels/$1"
	cd "$kernels"
	rm -rf "$work"
}

# fetch_kernel NAME SUITE FLAVOUR leaves NAME/vmlinuz, and NAME/lib/modules ready for modprobe.
fetch_kernel() {
	[ ! -d "$kernels/$1" ] || return 0
	enter "$2"
	# Older kernels are one package. Newer ones are split into several.
	unpack $(apt-cache -c apt.conf depends --recurse --important "linux-image-$3" |
		grep -E "^linux-(base|image|binary|modules)-[0-9].*-$3\$")
	release=$(ls root/lib/modules)
	cp "$(find root -type f -name 'vmlinuz*' | head -n 1)" root/vmlinuz
	PATH=$PATH:/usr/sbin:/sbin depmod -b root "$release"
	leave "$1"
	echo "fetched Linux $release"
}

# fetch_qemu SUITE leaves qemu, a tree with the emulator and every library that it needs.
fetch_qemu() {
	[ ! -d "$kernels/qemu" ] || return 0
	enter "$1"
	unpack $(apt-get -c apt.conf --simulate --no-install-recommends install qemu-system-x86 |
		awk '$1 == "Inst" { print $2 }')
	leave qemu
	echo "fetched QEMU from $1"
}

fetch_kernel oldest bookworm cloud-amd64
fetch_kernel newest trixie-backports cloud-amd64
# The cloud flavour has no drivers for physical cards, and QEMU emulates igb from 8.0.
fetch_kernel cards trixie-backports amd64
fetch_qemu trixie

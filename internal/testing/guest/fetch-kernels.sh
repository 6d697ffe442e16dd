#!/bin/sh
# Unpacks Debian's kernels for the guests into the folder given, unless they are there.
# It needs no privileges, and uses this machine's Debian mirror without changing its apt.
set -eu

mkdir -p "$1"
cd "$1"
kernels=$PWD

# fetch NAME SUITE leaves NAME/vmlinuz, and NAME/lib/modules ready for modprobe.
fetch() {
	[ ! -d "$kernels/$1" ] || return 0
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	if [ -z "$mirror" ]; then
		echo "apt knows no Debian mirror to fetch the guests' kernels from: add one, and run apt-get update" >&2
		exit 1
	fi
	work=$(mktemp -d "$kernels/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial empty root/usr/lib
	ln -s usr/lib root/lib
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $2 main" >sources.list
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

	# Older kernels are one package. Newer ones are split into several.
	packages=$(apt-cache -c apt.conf depends --recurse --important linux-image-cloud-amd64 |
		grep -E '^linux-(base|image|binary|modules)-[0-9].*-cloud-amd64$')
	apt-get -qq -c apt.conf download $packages
	for package in *.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root
	done
	release=$(ls root/lib/modules)
	cp "$(find root -type f -name 'vmlinuz*' | head -n 1)" root/vmlinuz
	PATH=$PATH:/usr/sbin:/sbin depmod -b root "$release"
	chmod 755 root
	mv root "$kernels/$1"
	cd "$kernels"
	rm -rf "$work"
	echo "fetched Linux $release"
}

fetch oldest bookworm
fetch newest trixie-backports

#!/bin/sh
# Unpacks the DPDK of Debian 13, with the C library that it needs, as the folder given, unless that
# is there. It needs no privileges, and uses this machine's Debian mirror without changing its apt.
set -eu

[ ! -d "$1" ] || exit 0
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
if [ -z "$mirror" ]; then
	echo "apt knows no Debian mirror to fetch DPDK from: add one, and run apt-get update" >&2
	exit 1
fi
target=$(realpath -m "$1")
mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial empty/archives/partial root
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror trixie main" >sources.list
cat >apt.conf <<-END
	Dir::Etc::SourceList "$work/sources.list";
	Dir::Etc::SourceParts "$work/empty";
	Dir::State::Lists "$work/lists";
	Dir::State::Status "/dev/null";
	Dir::Cache "$work/empty";
	APT::Sandbox::User "$(id -un)";
	#clear APT::Architectures;
	#clear APT::Update;
END
apt-get -qq -c apt.conf update --error-on=any

# libdpdk-dev depends on every driver, so it comes without its dependencies.
drivers='mempool_ring net_af_packet net_af_xdp net_null net_ring net_tap'
packages=$(printf 'librte-%s25\n' $drivers | tr _ -)
apt-get -qq -c apt.conf download libdpdk-dev \
	$(apt-get -c apt.conf --simulate --no-install-recommends install $packages | awk '$1 == "Inst" { print $2 }')
for package in *.deb; do
	dpkg-deb -x "$package" root
done

# EAL looks for drivers only where the package would have put them, so programs link them. They
# also take the tree's own C library and loader, which are newer than the host's.
triplet=$(gcc -print-multiarch)
libs=$target/usr/lib/$triplet
loader=$(cd "root/usr/lib/$triplet" && echo ld-linux-*)
mkdir root/pkgconfig
cat >root/pkgconfig/libdpdk.pc <<-END
	Name: DPDK
	Description: Debian 13's, unpacked
	Version: $(sed -n 's/^Version: //p' "root/usr/lib/$triplet/pkgconfig/libdpdk.pc")
	Cflags: -I$target/usr/include/dpdk -I$target/usr/include/$triplet/dpdk -include rte_config.h \
	$(grep -o -- '-march=[^ ]*' "root/usr/lib/$triplet/pkgconfig/libdpdk-libs.pc")
	Libs: -Wl,--no-as-needed $(for name in $drivers ethdev mbuf mempool ring log eal; do printf '%s ' "$libs/librte_$name.so"; done)
END
echo "-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$libs,--dynamic-linker,$libs/$loader" >root/ldflags
chmod 755 root
mv root "$target"

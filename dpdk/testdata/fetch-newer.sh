#!/bin/sh
# Unpacks the DPDK of Debian 13, with the C library that it needs, as the folder given, unless that
# is there.
set -eu
. "$(dirname "$0")/../../internal/testing/debian.sh"

[ ! -d "$1" ] || exit 0
enter "$(realpath -m "$1")" trixie

# libdpdk-dev depends on every driver, so it comes without its dependencies.
drivers='mempool_ring net_af_packet net_af_xdp net_null net_ring net_tap'
packages=$(printf 'librte-%s25\n' $drivers | tr _ -)
unpack libdpdk-dev $(with_dependencies $packages)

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
leave

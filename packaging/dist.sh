#!/usr/bin/env bash
# Builds the archives and Debian packages. make dist runs it from the top of the checkout,
# and sets DIST, DIST_ARCHES, DIST_PROVIDER_ARCHES and DIST_GOFLAGS.
set -euo pipefail
umask 022

declare -A triplet=([amd64]=x86_64-linux-gnu [arm64]=aarch64-linux-gnu)

# The last tag, and the commit unless that is the tagged one. Debian orders these rightly.
describe() {
	local tag version
	tag=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null) || tag=v0.0.0
	version=$(tr - '~' <<<"${tag#v}")
	git tag --points-at HEAD | grep -qxF "$tag" ||
		version+=$(TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=+git%cd.%h)
	git diff --quiet HEAD || version+=+dirty
	echo "$version"
}

# What is the same for every architecture.
build_common() {
	local share=$work/common/share shell
	mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
	CGO_ENABLED=0 go run -tags manual -ldflags "$ldflags" ./cmd/xnic "$share/man/man1"
	gzip -9n "$share"/man/man1/*
	CGO_ENABLED=0 go build -ldflags "$ldflags" -o "$work/xnic" ./cmd/xnic
	for shell in bash:bash-completion/completions/xnic zsh:zsh/site-functions/_xnic fish:fish/vendor_completions.d/xnic.fish; do
		"$work/xnic" completion "${shell%:*}" >"$share/${shell#*:}"
	done
	install -Dm644 -t "$share/xnic" deploy/xnic.lua
	install -Dm644 -t "$share/doc/xnic" LICENSE README.md CHANGELOG.md
	install -Dm644 -t "$share/doc/xnic/docs" docs/*.*
	# What the manual links to, and the examples whole, so that they compile.
	{
		grep -ohP '\]\((\.\./)?\K(deploy|interop|internal)/[^)#]+' README.md docs/*.md
		find examples -name '*.go' ! -name '*_test.go'
	} | sort -u | xargs cp -r --parents --no-preserve=mode -t "$share/doc/xnic"
	install -Dm644 -t "$work/common/lib/systemd/system" deploy/xnic-node.{service,socket} deploy/xnic-keep@.service
}

# archive NAME ARCH TREE packs a tree that is laid out for /usr/local.
archive() {
	local name=$1_${VERSION}_linux_$2
	tar -C "$3" --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner \
		--transform "s,^\.,$name," -c . | gzip -n >"$DIST/$name.tar.gz"
}

# deb NAME ARCH ROOT [FIELD...] packs a tree, with the control files in packaging/NAME.
deb() {
	local name=$1 arch=$2 root=$3 sums size
	shift 3
	mv "$root/usr/share/doc/$name"/{LICENSE,copyright}
	ln -s copyright "$root/usr/share/doc/$name/LICENSE" # which the README links to
	sums=$(cd "$root" && find usr -type f | LC_ALL=C sort | xargs md5sum)
	size=$(du -sk --apparent-size "$root" | cut -f1)
	cp -r "packaging/$name" "$root/DEBIAN"
	chmod -R u=rwX,go=rX "$root/DEBIAN"
	echo "$sums" >"$root/DEBIAN/md5sums"
	printf '%s\n' "Version: $VERSION" "Architecture: $arch" "Installed-Size: $size" \
		"Maintainer: ${MAINTAINER:-The xnic project}" "$@" >>"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$DIST/${name}_${VERSION}_$arch.deb" >&2
}

pack_command() {
	local arch=$1 root=$work/xnic-$1
	local usr=$root/usr plugins=$root/usr/lib/${triplet[$1]}/wireshark/plugins
	mkdir "$root"
	cp -r "$work/common" "$usr"
	GOFLAGS=$goflags CGO_ENABLED=0 GOARCH=$arch go build -ldflags "$ldflags" -o "$usr/bin/xnic" ./cmd/xnic
	archive xnic "$arch" "$usr"

	sed -i s,/usr/local/bin/,/usr/bin/, "$usr"/lib/systemd/system/*.service
	mv "$usr"/share/zsh/{site-functions,vendor-completions}
	mkdir -p "$plugins"
	ln -rs "$usr/share/xnic/xnic.lua" "$plugins"
	deb xnic "$arch" "$root"
}

# Unpacks another architecture's libfabric to link with, and leaves the system's apt alone.
fetch_libfabric() (
	mkdir -p "$2/lists/partial" && cd "$2"
	apt=(apt-get -qq -o APT::Architecture="$1" -o APT::Architectures="$1" -o APT::Sandbox::User="$(id -un)"
		-o Dir::State::Lists="$2/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$2")
	"${apt[@]}" update
	"${apt[@]}" download libfabric1
	dpkg-deb -x libfabric1_*.deb .
)

pack_provider() {
	local arch=$1 root=$work/provider-$1 built=$work/ofi-$1 cross=() glibc
	local usr=$root/usr
	if [ "$arch" != "$(go env GOHOSTARCH)" ]; then
		fetch_libfabric "$arch" "$built"
		cross=(GOARCH="$arch" CC="${triplet[$arch]}-gcc" OFI_LIBS="$built/usr/lib/${triplet[$arch]}/libfabric.so.1")
	fi
	GOFLAGS=$goflags make ofi OFI_DIR="$built" "${cross[@]}" >&2
	install -Dm644 -s --strip-program="${triplet[$arch]}-strip" -t "$usr/lib/libfabric" "$built"/libxnic-{fi,engine}.so
	install -Dm644 -t "$usr/share/doc/libfabric-xnic" LICENSE
	archive libfabric-xnic "$arch" "$usr"

	glibc=$(readelf -V "$usr"/lib/libfabric/*.so | grep -o 'GLIBC_[0-9][0-9.]*' | sort -V | tail -1)
	mkdir "$usr/lib/${triplet[$arch]}"
	mv "$usr/lib/libfabric" "$usr/lib/${triplet[$arch]}"
	deb libfabric-xnic "$arch" "$root" "Depends: libc6 (>= ${glibc#GLIBC_}), libfabric1 (>= 1.17)"
}

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH
VERSION=${VERSION:-$(describe)}
dpkg --validate-version "$VERSION"
ldflags="-s -X main.release=$VERSION"
goflags="$(go env GOFLAGS) $DIST_GOFLAGS"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$DIST"
rm -f "$DIST"/{,libfabric-}xnic_*.{deb,tar.gz} "$DIST/SHA256SUMS"
build_common
for arch in $DIST_ARCHES; do pack_command "$arch"; done
for arch in $DIST_PROVIDER_ARCHES; do pack_provider "$arch"; done
cd "$DIST"
sha256sum -- *xnic_*.{deb,tar.gz} | tee SHA256SUMS

# Sourced by the scripts that unpack packages of another Debian release. It needs no privileges,
# and uses this machine's Debian mirror without changing its apt.

# enter TARGET SUITE [ARCHITECTURE] changes to a new folder beside the absolute path TARGET. It has an
# apt.conf that knows only that suite, and an empty tree called root, which leave renames to TARGET.
enter() {
	target=$1
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	if [ -z "$mirror" ]; then
		echo "apt knows no Debian mirror to fetch $target from: add one, and run apt-get update" >&2
		exit 1
	fi
	mkdir -p "$(dirname "$target")"
	work=$(mktemp -d "$target.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	mkdir -p lists/partial empty/archives/partial root/usr/lib
	ln -s usr/lib root/lib
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] $mirror $2 main" >sources.list
	cat >apt.conf <<-END
		Dir::Etc::SourceList "$work/sources.list";
		Dir::Etc::SourceParts "$work/empty";
		Dir::State::Lists "$work/lists";
		Dir::State::Status "/dev/null";
		Dir::Cache "$work/empty";
		APT::Architecture "${3:-$(dpkg --print-architecture)}";
		APT::Sandbox::User "$(id -un)";
		#clear APT::Architectures;
		#clear APT::Update;
	END
	apt-get -qq -c apt.conf update --error-on=any
}

# with_dependencies PACKAGE... prints those packages and all that they need.
with_dependencies() {
	apt-get -c apt.conf --simulate --no-install-recommends install "$@" | awk '$1 == "Inst" { print $2 }'
}

# unpack PACKAGE... downloads packages and unpacks them into root.
unpack() {
	apt-get -qq -c apt.conf download "$@"
	for package in *.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root
	done
}

leave() {
	chmod 755 root
	mv root "$target"
	cd /
	rm -rf "$work"
}

# shellcheck shell=bash disable=SC2034
# Part of tools/dev: the Debian packages that each command needs, in Debian 12 and 13 and Ubuntu 24.04. Of
# alternatives, as in A|B, the first that the distribution has is taken.

build_packages=(
  'clang-22|clang' cmake g++ ninja-build pkg-config
  libacl1-dev libarchive-dev 'libboost-url-dev|libboost-url1.81-dev' libbpf-dev libbz2-dev libcli11-dev
  libcurl4-openssl-dev libdeflate-dev libfmt-dev libfuse3-dev libgrpc++-dev libinih-dev libisal-dev
  liblz4-dev liblzma-dev nettle-dev libprotobuf-dev libpugixml-dev librocksdb-dev libseccomp-dev libspdlog-dev libssl-dev libsystemd-dev
  libxxhash-dev libzstd-dev nlohmann-json3-dev prometheus-cpp-dev protobuf-compiler-grpc zlib1g-dev
)
# Debian 13's Buildah does not start without netavark, which it only recommends.
demo_packages=(buildah debian-archive-keyring e2fsprogs jq mmdebstrap netavark runc slirp4netns)
packaging_packages=(dpkg-dev e2fsprogs erofs-utils file patchelf python3 slirp4netns)
test_packages=(
  "${packaging_packages[@]}" acl attr bubblewrap buildah busybox-static bzip2 e2fsprogs erofs-utils fuse3 git groff-base
  iproute2 libarchive-tools libgmock-dev libgtest-dev mold netavark openssl qemu-system-x86 qemu-utils runc
  skopeo slirp4netns umoci xz-utils zstd
)
python_packages=(python3-venv)
lint_packages=(clang-22 clang-format-22 clang-tidy-22 jq libgmock-dev libgtest-dev shellcheck)
sanitizer_packages=(clang-22 libclang-rt-22-dev libgmock-dev libgtest-dev)
bench_packages=(
  bubblewrap buildah e2fsprogs erofs-utils fuse3 mmdebstrap netavark qemu-system-x86 qemu-utils runc
  slirp4netns squashfs-tools squashfuse zstd
)

# Installs those of the named packages that are missing, and upgrades none of the others.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian; assuming that it has the likes of: $*"
    return
  fi
  local package installed i missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  for package; do
    grep -qxF "${package//|/$'\n'}" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # An unrelated source that is out of reach fails the update, and need not stop us.
  "${as_root[@]}" apt-get update -qq >&2 || true
  for i in "${!missing[@]}"; do
    [[ ${missing[i]} == *'|'* ]] || continue
    if [[ $(apt-cache madison "${missing[i]%|*}") ]]; then
      missing[i]=${missing[i]%|*}
    else
      missing[i]=${missing[i]#*|}
    fi
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -q \
    --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2 ||
    die "cannot install ${missing[*]}; on an older distribution, use the self-contained folder, as docs/install.md says"
}

# Prints the Debian archive that this machine's apt uses.
debian_archive() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# unpack_from_suite SUITE DIRECTORY PACKAGE...
# Unpacks packages of another Debian suite. apt gets lists of its own, so the machine's stay as they are.
unpack_from_suite() {
  local suite=$1 target=$2 apt=$2.part/apt package
  [[ ! -d $target ]] || return 0
  say "Unpacking ${*:3} of $suite in $target"
  rm -rf "$target.part"
  mkdir -p "$apt/lists/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_archive) $suite main" >"$apt/sources.list"
  # The machine's hooks would act on the machine's own files.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$apt/apt.conf"
  local options=(-qq -c "$apt/apt.conf" "-oDir::Etc::SourceList=$apt/sources.list" -oDir::Etc::SourceParts=/dev/null
    "-oDir::State::Lists=$apt/lists" -oDir::State::Status=/dev/null "-oDir::Cache=$apt" -oAPT::Sandbox::User=root)
  if ! (cd "$apt" && apt-get "${options[@]}" update && apt-get "${options[@]}" download "${@:3}") >&2; then
    say "Cannot get them; check that this machine reaches Debian's archive"
    return 0
  fi
  for package in "$apt"/*.deb; do dpkg -x "$package" "$target.part"; done
  rm -rf "$apt"
  mv "$target.part" "$target"
}

# unpack_server PACKAGE DIRECTORY
# Puts a server's files in DIRECTORY/PACKAGE, since installing it would start a service. If that
# fails, the tests that need it skip.
unpack_server() {
  local package=$1 target=$2/$1
  [[ ! -d $target ]] && command -v apt-get >/dev/null || return 0
  say "Unpacking $package in $target"
  rm -rf "$target.part"
  mkdir -p "$target.part"
  if (cd "$target.part" && apt-get download -qq "$package" >&2 && dpkg -x ./*.deb . && rm ./*.deb); then
    mv "$target.part" "$target"
  else
    say "Cannot get $package; run apt-get update and try again"
  fi
}

# install_from_conda_forge PACKAGE DIRECTORY
# For a server that Debian lacks. Without micromamba, the tests that need it look on PATH, or skip.
install_from_conda_forge() {
  local package=$1 target=$2/$1
  [[ ! -d $target/bin ]] && command -v micromamba >/dev/null || return 0
  say "Installing $package in $target"
  micromamba create --yes --quiet --prefix "$target" --override-channels --channel conda-forge \
    "$package" >&2 || say "Cannot get $package from conda-forge"
}

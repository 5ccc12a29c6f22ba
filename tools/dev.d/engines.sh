# shellcheck shell=bash disable=SC2154
# Part of tools/dev: container engines, for the tests and for tools/demo/docker.

# unpack_engines SUITE
# Debian 12's Docker cannot use a snapshotter. The programs of later suites run on it.
unpack_engines() {
  local packages=(containerd)
  [[ $1 == bookworm ]] || packages+=(docker.io docker-cli docker-buildx docker-compose)
  unpack_from_suite "$1" "$build/servers/engines-$1" "${packages[@]}"
}

# Prints PATH with the engines of Debian 13 and a registry in front.
path_with_engines() {
  local engines=$build/servers/engines-trixie/usr
  echo "$engines/bin:$engines/sbin:$build/servers/docker-registry/usr/bin:$PATH"
}

# Neither Debian nor conda-forge has crictl and critest. Without Go, the tests that need them skip.
install_cri_tools() {
  local target=$build/servers/cri-tools source
  [[ ! -x $target/critest ]] && command -v go >/dev/null || return 0
  say "Installing crictl and critest in $target"
  mkdir -p "$target"
  if ! { source=$(cd "$target" && go mod download -json sigs.k8s.io/cri-tools@v1.34.0 | jq -r .Dir) &&
    go -C "$source" build -mod=mod -o "$target/crictl" ./cmd/crictl &&
    go -C "$source" test -mod=mod -c -vet=off -o "$target/critest" ./cmd/critest; }; then
    say "Cannot get them"
  fi
}

command_docker() {
  (($# == 0)) || die "docker takes no arguments"
  need_root docker
  check_kernel
  install_packages "${build_packages[@]}" iproute2 mmdebstrap runc
  command_build mkdsec-layer dsecfsd dsec dsec-snapshotter
  unpack_server docker-registry "$build/servers"
  unpack_engines trixie
  local tar=$build/images/demo.tar
  make_debian_tar "$tar" python3,python3-pytest
  PATH=$build/bin:$(path_with_engines) unshare --mount "$top/tools/demo/docker" "$tar"
}

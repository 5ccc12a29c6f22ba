# shellcheck shell=bash disable=SC2154
# Part of tools/dev: prepares for a fleet on this machine, which is tools/demo/cluster.

command_cluster() {
  local count=3
  if [[ ${1-} && $1 != -* ]]; then
    count=$1
    shift
  fi
  [[ $count =~ ^[1-9][0-9]?$ ]] || die "'$count' is not a number of nodes; give from 1 to 99"
  need_root cluster
  check_kernel
  install_packages "${build_packages[@]}" e2fsprogs mmdebstrap
  command_build mkdsec-layer dsecfsd dsec dsec-server
  unpack_server etcd-server "$build/servers"
  local tar=$build/images/demo.tar
  make_debian_tar "$tar" python3,python3-pytest
  PATH=$build/bin:$PATH:$build/servers/etcd-server/usr/bin \
    unshare --mount "$top/tools/demo/cluster" "$tar" "$count" "$@"
}

# shellcheck shell=bash disable=SC2154
# Part of tools/dev: prepares for the demo, which is tools/demo/run.

has_filesystem() { grep -qw "$1" /proc/filesystems || modprobe --dry-run --quiet "$1" 2>/dev/null; }

# What can be told before anything is compiled. `dsec doctor` tries the rest.
check_kernel() {
  local release filesystem
  release=$(uname -r)
  # Overlayfs takes idmapped layers from 5.19 on.
  printf '5.19\n%s\n' "$release" | sort --version-sort --check=quiet ||
    die "Linux $release is too old; boot 5.19 or later"
  for filesystem in erofs overlay fuse; do
    has_filesystem "$filesystem" ||
      die "this kernel lacks $filesystem; install its module (on Ubuntu, linux-modules-extra-$release)"
  done
  [[ -c /dev/fuse ]] || die "there is no /dev/fuse; run modprobe fuse, or pass it into this container"
  unshare --mount true 2>/dev/null ||
    die "root may not mount here; use a machine, a VM or a privileged container"
  unshare --user --pid --net --ipc --uts --fork true 2>/dev/null ||
    die "cannot make namespaces; check that the sysctl user.max_user_namespaces is above 0"
}

command_demo() {
  (($# == 0)) || die "demo takes no arguments"
  need_root demo
  check_kernel
  install_packages "${build_packages[@]}" "${demo_packages[@]}"
  say "Building the programs"
  command_build mkdsec-layer dsecfsd dsec dsec-server
  local tar=$build/images/demo.tar
  make_debian_tar "$tar" python3,python3-pytest
  PATH=$build/bin:$PATH unshare --mount "$top/tools/demo/run" "$tar"
}

# shellcheck shell=bash disable=SC2154
# Part of tools/dev: testing and linting the Python code.

venv=$build/venv

# Makes the venv anew whenever the requirements have changed.
make_venv() {
  local requirements=$top/tools/dev.d/requirements.txt python=/usr/bin/python3
  cmp -s "$requirements" "$venv/requirements.txt" && return
  install_packages "${python_packages[@]}"
  say "Installing the Python tools in $venv"
  [[ -x $python ]] || python=python3
  "$python" -m venv --clear "$venv" || die "cannot make a venv; install python3-venv"
  "$venv/bin/pip" install --quiet --requirement "$requirements" >&2 ||
    die "pip failed; check that this machine reaches a Python package index"
  cp "$requirements" "$venv/requirements.txt"
}

# Debian with the tools that ordinary work needs, less the large files that no test reads.
make_test_image() {
  local pattern excluded=()
  for pattern in '/usr/share/'{doc,info,locale,man,zoneinfo}'/*' '/usr/lib/*/gconv/*' \
    '/usr/lib/*/lib*san.*' '/usr/lib/*/lto1' '/usr/bin/*'{lto-dump,gold,dwp,scalar}'*' \
    '/usr/lib/git-core/'{git-http-,git-imap-,git-remote-,scalar}'*'; do
    excluded+=("--dpkgopt=path-exclude=$pattern")
  done
  install_packages mmdebstrap
  make_debian_tar "$build/images/tests.tar" gcc,gdb-minimal,git,libc6-dev,passwd,python3-pip \
    --variant=essential "${excluded[@]}"
}

# A whole system for full VMs, in which our programs run too. It has only a VM's drivers.
make_system_image() {
  local pattern options=() modules='/lib/modules/*/kernel' packages=(
    busybox-static e2fsprogs fuse3 iproute2 kmod linux-image-amd64 python3 slirp4netns systemd-sysv
    udev libarchive13 libbpf1 libcurl4 libdeflate0 libfmt9 libisal2 libprometheus-cpp-pull1.0
    libpugixml1v5 librocksdb7.8 libspdlog1.10 libxxhash0
  )
  for pattern in '/usr/share/'{doc,info,locale,man,zoneinfo}'/*' '/usr/lib/*/gconv/*' \
    '/lib/udev/hwdb.d/*' "$modules/"{arch/x86/kvm,drivers,fs,sound}'/*'; do
    options+=("--dpkgopt=path-exclude=$pattern")
  done
  for pattern in drivers/{block/loop,block/virtio,char/virtio,dax/,nvdimm/,virtio/} \
    drivers/net/{dummy,net_failover,tun,veth,virtio} fs/{autofs,erofs,ext4,fuse,jbd2,mbcache,overlayfs}; do
    options+=("--dpkgopt=path-include=$modules/$pattern*")
  done
  install_packages mmdebstrap
  # A guest boots with an initramfs of ours.
  INITRD=No make_debian_tar "$build/images/system.tar" "${packages[*]}" --variant=essential \
    "${options[@]}"
}

# test_python PYTEST_OPTION...
test_python() {
  make_venv
  "$venv/bin/pip" install --quiet --force-reinstall --no-deps "$top/launcher/python" >&2 ||
    die "cannot install the SDK"
  "$venv/bin/pip" check >/dev/null || die "the SDK needs something that requirements.txt lacks"
  # Each worker builds its own images and runs its own guests, so memory and disk bound them.
  (cd "$top/tests/python" && PYTHONPYCACHEPREFIX=$build/cache/python \
    "$venv/bin/pytest" --numprocesses "$((jobs < 3 ? jobs + 1 : 4))" --dist loadgroup "$@")
}

# lint_python FIX FILE...
lint_python() {
  local fix=$1 status=0
  shift
  make_venv
  if $fix; then
    "$venv/bin/ruff" check --quiet --fix-only "$@"
    "$venv/bin/ruff" format --quiet "$@"
  fi
  "$venv/bin/ruff" check --quiet "$@" || status=1
  "$venv/bin/ruff" format --quiet --diff "$@" || status=1
  if [[ $* == *launcher/python/* ]]; then
    # What imports a harness or pydantic is left to `tools/dev harnesses`.
    "$venv/bin/mypy" --strict --no-error-summary --cache-dir "$build/cache/mypy" \
      --exclude 'dsec/(harbor|inspect_ai|minisweagent|_harness/(compose|rollout|settings))\.py$' \
      launcher/python/src/dsec launcher/python/examples/*.py packaging/*.py || status=1
  fi
  return "$status"
}

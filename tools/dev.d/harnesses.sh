# shellcheck shell=bash disable=SC2154
# Part of tools/dev: checks the SDK's adapters against the real agent harnesses.

harnesses=$build/servers/harnesses

# Harbor needs a newer Python than Debian 12 has.
install_harnesses() {
  local requirements=$top/tools/dev.d/harnesses.txt
  if [[ ! -x $harnesses/bin/python ]]; then
    command -v micromamba >/dev/null || die "the harnesses need Python 3.12; install micromamba, which fetches it"
    say "Installing Python 3.12 and Buildah in $harnesses"
    micromamba create --yes --quiet --prefix "$harnesses" --override-channels --channel conda-forge \
      python=3.12 buildah pip >&2 || die "cannot get them from conda-forge"
  fi
  if ! cmp -s "$requirements" "$harnesses/requirements.txt"; then
    say "Installing the harnesses in $harnesses"
    "$harnesses/bin/pip" install --quiet --requirement "$requirements" >&2 ||
      die "pip failed; check that this machine reaches a Python package index"
    cp "$requirements" "$harnesses/requirements.txt"
  fi
  # Inspect finds the sandbox by an entry point, which only an installed package has.
  "$harnesses/bin/pip" install --quiet --force-reinstall --no-deps "$top/launcher/python" >&2 ||
    die "cannot install the SDK"
}

# Inspect's self-check runs adduser and ps.
make_harness_image() {
  make_debian_tar "$build/images/harnesses.tar" adduser,procps --variant=essential \
    '--dpkgopt=path-exclude=/usr/share/'{doc,info,locale,man,zoneinfo}'/*'
}

# command_harnesses PYTEST_OPTION...
command_harnesses() {
  need_root harnesses
  install_packages "${build_packages[@]}" e2fsprogs iproute2 mmdebstrap procps slirp4netns
  command_build mkdsec-layer dsecfsd dsec dsec-server
  install_harnesses
  unpack_server docker-registry "$build/servers"
  make_harness_image
  local status=0
  # Harbor has annotations, but does not declare them.
  "$harnesses/bin/mypy" --strict --follow-untyped-imports --no-error-summary \
    --cache-dir "$build/cache/mypy-harnesses" "$top/launcher/python/src/dsec" || status=1
  (cd "$top/tests/python" && PYTHONPYCACHEPREFIX=$build/cache/python \
    "$harnesses/bin/pytest" harnesses "$@") || status=1
  return "$status"
}

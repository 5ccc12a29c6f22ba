# shellcheck shell=bash disable=SC2154
# Part of tools/dev: the kernels that VMs boot in tests and benchmarks.

# prepare_guest DIRECTORY SUITE
# Prepares the cloud kernel of one of Debian's suites, unless that is done. apt gets a configuration
# of its own, so the machine's stays as it is, and its other suites have no say.
prepare_guest() {
  local directory=$1 suite=$2 apt=$1.apt archive status=0
  [[ ! -f $directory/kernels/node.json ]] || return 0
  say "Preparing the guest kernel of $suite (once; it is kept in $directory)"
  # shellcheck disable=SC2016
  archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [[ -n $archive ]] || return 1
  mkdir -p "$apt/lists/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main" \
    >"$apt/sources.list"
  cat >"$apt/apt.conf" <<END
Dir::Etc::SourceList "$apt/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$apt/lists";
Dir::State::Status "/dev/null";
Dir::Cache "$apt";
END
  # The machine's hooks would act on the machine's own files.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$apt/late.conf"
  APT_CONFIG=$apt/apt.conf apt-get update -qq -c "$apt/late.conf" >&2 &&
    APT_CONFIG=$apt/apt.conf "$build/bin/dsec" prepare-vm --guest-dir "$directory" >&2 || status=$?
  rm -rf "$apt"
  return "$status"
}

# Without a kernel, the tests that need it skip or fail by themselves.
# prepare_guests [PYTEST_OPTION...]
prepare_guests() {
  export DSEC_GUEST_DIR=$build/guest
  prepare_guest "$DSEC_GUEST_DIR" bookworm ||
    say "Cannot get Debian's kernel; run: $build/bin/dsec prepare-vm --guest-dir $DSEC_GUEST_DIR --kernel FILE.deb"
  # It has DAMON, which only a slow test needs.
  [[ $* == *--every-backend* ]] || return 0
  prepare_guest "$build/guest-backports" bookworm-backports ||
    say "Cannot get the kernel of bookworm-backports; going on without it"
}

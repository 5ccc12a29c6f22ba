# shellcheck shell=bash disable=SC2154
# Part of tools/dev: the fuzz command.

command_fuzz() {
  local directory=$build/fuzz corpus=$build/fuzz/corpus limits=()
  if [[ $* == --seeded ]]; then
    corpus=$directory/seeded-corpus limits=(-seed=1 -runs=5000)
    rm -rf "$corpus"
  elif [[ ${*:-60} =~ ^[1-9][0-9]*$ ]]; then
    limits=("-max_total_time=${1:-60}")
  else
    die "fuzz takes a number of seconds, or --seeded"
  fi
  install_packages "${build_packages[@]}" "${sanitizer_packages[@]}"
  configure "$directory" -DDSEC_TESTS=ON -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
    -DDSEC_SANITIZE=fuzzer,address,undefined
  compile "$directory" fuzz_parsers
  mkdir -p "$corpus"
  local program=$directory/tests/fuzz_parsers
  use_addr2line
  "$program" --write-seeds="$corpus" "${limits[@]}" -timeout=20 -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 -artifact_prefix="$directory/" "$corpus" ||
    die "fuzzing failed; to see it again, run $program with the input that it saved"
}

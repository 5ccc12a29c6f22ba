# shellcheck shell=bash disable=SC2154
# Part of tools/dev: the lint command.

# Prints the sources in one of the compiler's inputs, which is a batch of them or else one.
sources_in() {
  if [[ $1 == */Unity/* ]]; then sed -nE 's/^#include "(.*)"/\1/p' "$1"; else echo "$1"; fi
}

# Runs clang-tidy on one input, unless it has passed with the same command, checks and files.
# Records hold relative paths, so that every checkout can use them.
tidy_input() {
  local file=$1 command record draft output
  command=$(jq --arg file "$file" '.[] | select(.file == $file) | .command' \
    "$lint_build/compile_commands.json" && sources_in "$file")
  record=$lint_records/$(sha256sum <<<"${command//"$PWD"/.}" | cut -c 1-64)
  sha256sum --check --status "$record" 2>/dev/null && return
  echo "clang-tidy ${file#"$lint_build/"}" >&2
  draft=$(mktemp "$record.XXXXXX") || return
  # shellcheck disable=SC2064
  trap "rm -f ${draft@Q}" EXIT
  # -H lists each header that is read, after a run of dots.
  if ! output=$(clang-tidy-22 -p "$lint_build" --quiet --extra-arg=-H "$file" 2>&1); then
    grep -vE '^\.+ |^[0-9]+ warnings? generated' <<<"$output" >&2
    return 1
  fi
  local inputs
  mapfile -t inputs < <(sed -nE 's/^\.+ //p' <<<"$output" | sort -u)
  inputs+=(.clang-tidy "$lint_build/version")
  [[ $file == */Unity/* ]] || inputs+=("$file")
  # What was edited meanwhile has not been checked.
  [[ -z $(find "${inputs[@]}" -newer "$draft") ]] || return 0
  sha256sum "${inputs[@]#"$PWD/"}" >"$draft" && mv "$draft" "$record"
}

# tidy_files FILE...
tidy_files() {
  local -x lint_build=$build/lint lint_records=${XDG_CACHE_HOME:-$HOME/.cache}/dsec-lint
  mkdir -p "$lint_records"
  configure "$lint_build" -DDSEC_TESTS=ON -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=
  compile "$lint_build" generated-headers
  { clang-tidy-22 --version && cat cmake/precompiled.cmake; } >"$lint_build/version"
  local -A input_of=()
  local input file inputs=()
  while read -r input; do
    while read -r file; do input_of[$file]=$input; done < <(sources_in "$input")
  done < <(jq -r '.[].file' "$lint_build/compile_commands.json")
  for file; do
    [[ ${input_of[$PWD/$file]-} ]] || die "no CMake target compiles $file; add it to one, or remove it"
    inputs+=("${input_of[$PWD/$file]}")
  done
  export -f sources_in tidy_input
  # shellcheck disable=SC2016
  printf '%s\0' "${inputs[@]}" | sort -zu | xargs -0 -n 1 -P "$jobs" bash -c 'tidy_input "$1"' tidy
}

command_lint() {
  local fix=false roots=() argument
  for argument; do
    if [[ $argument == --fix ]]; then
      fix=true
    else
      [[ -e $argument ]] || die "there is no $argument; name files or folders of this checkout"
      roots+=("$(realpath --relative-to="$top" "$argument")")
    fi
  done
  install_packages "${build_packages[@]}" "${lint_packages[@]}"
  cd "$top" || return
  ((${#roots[@]})) || roots=(.)

  local file formatted=() compiled=() scripts=() python=() status=0
  while IFS= read -r -d '' file; do
    file=${file#./}
    case $file in
      *.cc) formatted+=("$file") compiled+=("$file") ;;
      *.c | *.h) formatted+=("$file") ;;
      *.py) python+=("$file") ;;
      *.sh) scripts+=("$file") ;;
      *) if [[ -x $file ]] && head -n 1 "$file" | grep -qE '^#!.*\b(ba)?sh\b'; then
        scripts+=("$file")
      fi ;;
    esac
  done < <(find "${roots[@]}" -type d \( -name .git -o -path './build*' ! -path './builder*' \) \
    -prune -o -type f -print0 | sort -z)

  if ((${#formatted[@]})); then
    if $fix; then clang-format-22 -i "${formatted[@]}"; fi
    clang-format-22 --dry-run --Werror "${formatted[@]}" || status=1
  fi
  if ((${#scripts[@]})); then shellcheck --external-sources "${scripts[@]}" || status=1; fi
  if ((${#python[@]})); then lint_python "$fix" "${python[@]}" || status=1; fi
  if ((${#compiled[@]})); then tidy_files "${compiled[@]}" || status=1; fi
  ((status == 0)) || die "lint failed; \`tools/dev lint --fix\` mends the formatting"
  say "Lint passed: ${#formatted[@]} C++ files, ${#python[@]} Python files and ${#scripts[@]} scripts"
}

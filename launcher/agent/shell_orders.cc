#include "launcher/agent/shell_orders.h"

#include <fmt/core.h>

namespace dsec::agent {
namespace {

// `command` keeps a syntax error from ending the shell, and a function from taking a name over.
//
// A script runs between __dsec_resume and __dsec_pause. They carry its $? over from the last one,
// and keep the options that would trace or export our own lines away from those.
constexpr const char* kLoop =
    "__dsec_newline='\n' __dsec_status= __dsec_flags=; "
    "__dsec_resume() { "
    "case $__dsec_flags in *a*) set -a;; esac; case $__dsec_flags in *v*) set -v;; esac; "
    "case $__dsec_flags in *x*) set -x;; esac; return \"$__dsec_last\"; }; "
    "__dsec_pause() { set -- \"$?\" \"$-\"; set +avx; "
    "case $__dsec_status in '') __dsec_status=$1 __dsec_flags=$2;; esac; }; "
    "__dsec_parses() { command eval \"return 0; { :; $__dsec_script$__dsec_newline}\"; }; "
    "{ __dsec_pause; } 2>/dev/null; "
    "while IFS= command read -r __dsec_order; do eval \"$__dsec_order\"; done";

// Under `set -e`, eval would end the shell where `false && true` does not. So the pause comes
// inside it, unless the script is unfinished and would swallow that.
constexpr const char* kChooseTail =
    "__dsec_tail=; if __dsec_parses 2>/dev/null; then "
    "__dsec_tail=\"$__dsec_newline{ __dsec_pause; } 2>/dev/null\"; fi; ";
constexpr const char* kRun =
    "command eval \"{ __dsec_resume && :; } 2>/dev/null$__dsec_newline$__dsec_script$__dsec_tail\"";

// As one word, on one line.
std::string Quote(std::string_view text) {
  std::string quoted = "'";
  for (const char byte : text) {
    if (byte == '\'') {
      quoted += "'\\''";
    } else if (byte == '\n') {
      quoted += "'\"$__dsec_newline\"'";
    } else {
      quoted += byte;
    }
  }
  return quoted + "'";
}

}  // namespace

std::string LoopOfOrders(int descriptor) {
  // Until now its input was empty: a profile may read it, and bash takes a socket there for rsh.
  return fmt::format("exec <&{0} {0}<&-; {1}", descriptor, kLoop);
}

std::string OrderToRun(const Start& start, int last_status, const std::string& input,
                       const std::string& turn) {
  std::string before;
  std::string after;
  if (start.session_directory) {
    before = fmt::format(
        "__dsec_here=${{PWD-/}}; __dsec_there=${{OLDPWD-/}}; "
        "{{ command test -d {0} || command mkdir -p {0}; }} && command cd {0} && ",
        Quote(*start.session_directory));
    after = R"({ command cd "$__dsec_there" || :; command cd "$__dsec_here" || :; } 2>/dev/null; )";
  }
  for (const auto& [name, value] : start.session_variables)
    before += fmt::format("{}={} ", name, Quote(value));
  // The loop is for a stray `break` or `continue`, which would otherwise skip the report.
  return fmt::format(
      "__dsec_last={} __dsec_status= __dsec_script={}; {}"
      "for __dsec_once in 1; do {}{}; done <{}{}; {{ __dsec_pause; }} 2>/dev/null; {}"
      "{{ command printf '{}\\0%s\\0%s\\0' \"$__dsec_status\" \"${{PWD-/}}\"; export -p; "
      "command printf '\\0'; }} >&0\n",
      last_status, Quote(start.process.arguments.back()), kChooseTail, before, kRun, input,
      start.process.streams == StreamLayout::kMerged ? " 2>&1" : "", after, turn);
}

std::string OrderToRestore(std::string_view directory, std::string_view variables) {
  return fmt::format("{{ command eval {} || :; command cd {} || :; }} 2>/dev/null\n",
                     Quote(variables), Quote(directory));
}

}  // namespace dsec::agent

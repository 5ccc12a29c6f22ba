#include "launcher/agent/shell_orders.h"

#include <fmt/core.h>

namespace dsec::agent {
namespace {

// The `command` prefix keeps a syntax error from ending the shell, and bypasses any function that a
// script has defined with a builtin's name.
//
// A script runs between __dsec_resume and __dsec_pause. These carry $? over from the previous
// script. They also turn off `set -a`, `-v` and `-x` between scripts, so that our own lines are not
// traced and our variables are not exported.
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

// Under `set -e`, a script that ends in `false && true` should not end the shell, but eval's own
// failing status would. So __dsec_pause runs inside the eval, unless the script is incomplete (for
// example, it has an open quote) and would swallow that call.
constexpr const char* kChooseTail =
    "__dsec_tail=; if __dsec_parses 2>/dev/null; then "
    "__dsec_tail=\"$__dsec_newline{ __dsec_pause; } 2>/dev/null\"; fi; ";
constexpr const char* kRun =
    "command eval \"{ __dsec_resume && :; } 2>/dev/null$__dsec_newline$__dsec_script$__dsec_tail\"";

// Quotes `text` as one shell word that fits on one line.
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

std::string ShellMainLoop(int descriptor) {
  // The socket becomes standard input only now. Earlier, a startup file might have read from it,
  // and bash would have taken it as a sign that rsh started the shell.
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
  // The one-pass loop catches a stray `break` or `continue`, which would otherwise skip the report.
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

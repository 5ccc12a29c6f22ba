#include "launcher/agent/process_spec.h"

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

namespace dsec {
namespace {

std::vector<std::string> Arguments(const ProcessOptions& options, const ProcessDefaults& defaults) {
  if (!options.arguments.empty()) return options.arguments;
  std::vector<std::string> arguments;
  for (const auto& part : {defaults.entrypoint, defaults.command}) {
    if (part) arguments.insert(arguments.end(), part->begin(), part->end());
  }
  if (arguments.empty()) {
    Fail(ErrorKind::kUsage, "the environment has no command of its own; give one after --");
  }
  return arguments;
}

void RefuseNul(const std::string& text) {
  if (text.find('\0') == std::string::npos) return;
  Fail("'{}' holds a NUL, which no process can be given; remove it", Printable(text));
}

}  // namespace

ProcessSpec ResolveProcess(const ProcessOptions& options, const ProcessDefaults& defaults,
                           StreamLayout streams, bool has_input) {
  ProcessSpec spec{
      .arguments = Arguments(options, defaults),
      .variables = defaults.variables,
      .directory = Path("/") / options.directory.value_or(defaults.directory.value_or("")),
      .user = options.user.value_or(defaults.user.value_or("")),
      .streams = streams,
      .has_input = has_input,
  };
  spec.variables["PATH"] = defaults.WholePath();
  if (streams == StreamLayout::kTerminal) spec.variables.try_emplace("TERM", "xterm");
  for (const auto& [name, value] : options.variables) spec.variables[name] = value;

  for (const std::string& argument : spec.arguments) RefuseNul(argument);
  for (const auto& [name, value] : spec.variables) RefuseNul(fmt::format("{}={}", name, value));
  RefuseNul(spec.directory);
  RefuseNul(spec.user);
  return spec;
}

}  // namespace dsec

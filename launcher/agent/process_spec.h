// Describes a process to run in a sandbox, by combining the user's options with the environment's
// defaults.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Exit statuses that are not the command's own. They follow timeout(1) and Docker.
constexpr int kStatusTimedOut = 124;
constexpr int kStatusOurFailure = 125;
constexpr int kStatusCannotRun = 126;
constexpr int kStatusNotFound = 127;

// After a command exits, the processes that it started may keep writing to its output for this
// long, as with `docker exec`.
constexpr Duration kLateOutputPatience = std::chrono::seconds(2);

// What the user asked for. Unset fields take the environment's defaults.
struct ProcessOptions {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> variables;
  std::optional<std::string> directory;
  std::optional<std::string> user;
};

enum class StreamLayout : uint8_t {
  kSeparate,  // A pipe each for output and errors.
  kMerged,    // One pipe for both, which keeps their order.
  kTerminal,
};

// A process with all defaults applied. None of its strings contains a NUL.
struct ProcessSpec {
  std::vector<std::string> arguments;  // Never empty.
  // The agent adds HOME and HOSTNAME, unless they are set here.
  std::map<std::string, std::string> variables;
  std::string directory;  // Absolute.
  std::string user;       // As ResolveAccount() takes it.
  StreamLayout streams = StreamLayout::kSeparate;
  bool has_input = false;

  static void Fields(auto& self, auto& visit) {
    auto layout = static_cast<uint8_t>(self.streams);
    visit(self.arguments, self.variables, self.directory, self.user, layout, self.has_input);
    if constexpr (requires { self.streams = {}; }) self.streams = static_cast<StreamLayout>(layout);
  }
};

ProcessSpec ResolveProcess(const ProcessOptions& options, const ProcessDefaults& defaults,
                           StreamLayout streams, bool has_input);

}  // namespace dsec

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dsec {

// How an environment wants its commands run. What is unset is left to the environments below.
struct ProcessDefaults {
  std::map<std::string, std::string> variables;
  std::vector<std::string> path_additions;  // They go after PATH.
  std::optional<std::string> directory;
  std::optional<std::string> user;  // NAME, UID, NAME:GROUP or UID:GID.
  // Without a command of the user's, the two run as one argument vector.
  std::optional<std::vector<std::string>> entrypoint;
  std::optional<std::vector<std::string>> command;

  // Lays `later` over these: it wins key by key, and PATH additions accumulate.
  void Apply(const ProcessDefaults& later);

  bool operator==(const ProcessDefaults&) const = default;
  static void Fields(auto& self, auto& visit) {
    visit(self.variables, self.path_additions, self.directory, self.user, self.entrypoint,
          self.command);
  }
};

}  // namespace dsec

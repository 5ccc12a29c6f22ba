#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dsec {

// How an environment wants its commands run. What is unset is left to the environments below.
struct ProcessDefaults {
  std::map<std::string, std::string> variables;
  // Directories for PATH. One that ends in ':' goes in front of it, and any other behind.
  std::vector<std::string> path_additions;
  std::optional<std::string> directory;
  std::optional<std::string> user;  // NAME, UID, NAME:GROUP or UID:GID.
  // Without a command of the user's, the two run as one argument vector.
  std::optional<std::vector<std::string>> entrypoint;
  std::optional<std::vector<std::string>> command;

  // Lays `later` over these: it wins key by key, and PATH additions accumulate.
  void Apply(const ProcessDefaults& later);

  // Those that go in front of PATH, with no ':', and those that go behind it. Both are in PATH's
  // order.
  std::vector<std::string> PathFront() const;
  std::vector<std::string> PathBack() const;

  bool operator==(const ProcessDefaults&) const = default;
  static void Fields(auto& self, auto& visit) {
    visit(self.variables, self.path_additions, self.directory, self.user, self.entrypoint,
          self.command);
  }
};

}  // namespace dsec

// An environment's defaults for the commands that run in it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dsec {

// Fields that are not set are inherited from the environments below.
struct ProcessDefaults {
  std::map<std::string, std::string> variables;
  // Directories to add to PATH. One that ends in ':' is prepended, and any other is appended.
  std::vector<std::string> path_additions;
  std::optional<std::string> directory;
  std::optional<std::string> user;  // NAME, UID, NAME:GROUP or UID:GID.
  // If the user gives no command, these two are joined into one argument vector and run.
  std::optional<std::vector<std::string>> entrypoint;
  std::optional<std::vector<std::string>> command;

  // Applies `later` on top of these defaults. Its values win, except that PATH additions
  // accumulate.
  void Apply(const ProcessDefaults& later);

  // The directories to prepend to PATH, without their ':', and those to append. Both lists are in
  // the order that they have in PATH.
  std::vector<std::string> PathFront() const;
  std::vector<std::string> PathBack() const;

  // Returns the PATH that a command gets.
  std::string WholePath() const;

  bool operator==(const ProcessDefaults&) const = default;
  static void Fields(auto& self, auto& visit) {
    visit(self.variables, self.path_additions, self.directory, self.user, self.entrypoint,
          self.command);
  }
};

}  // namespace dsec

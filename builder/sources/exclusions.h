#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// Patterns that pick what a build leaves out, by the rules of .gitignore. The last one that matches
// a path decides, and nothing comes back from beneath a directory that is left out.
class Exclusions {
 public:
  Exclusions() = default;
  Exclusions(std::initializer_list<std::string_view> patterns);

  // A pattern that could match nothing is a usage error.
  void Add(std::string_view pattern);
  // A whole .gitignore, as an editor saved it.
  void AddFile(std::string_view bytes);

  bool empty() const { return patterns_.empty(); }
  // `path` is as the source spells it. Its root is never left out.
  bool Cover(std::string_view path, bool is_directory) const;
  // Those that have had no say about any path, in this object or a copy of it.
  std::vector<std::string> Unmatched() const;

 private:
  struct Pattern {
    std::string text;
    std::vector<std::string> parts;  // None if it can match nothing.
    bool negated = false;
    bool only_directories = false;
    std::shared_ptr<bool> has_matched = std::make_shared<bool>();

    explicit Pattern(std::string_view line);
    // For each N, whether it matches the first N parts of the path.
    std::vector<bool> Matches(const std::vector<std::string>& path) const;
  };

  std::vector<Pattern> patterns_;
};

}  // namespace dsec

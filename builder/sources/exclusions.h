// Patterns for the files that a build leaves out, by the rules of .gitignore.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// The last pattern that matches a path decides. A negated pattern cannot bring back a file whose
// directory is excluded.
class Exclusions {
 public:
  Exclusions() = default;
  Exclusions(std::initializer_list<std::string_view> patterns);

  // Throws a usage error if the pattern can never match.
  void Add(std::string_view pattern);
  // Adds the patterns of a whole .gitignore file, given its bytes.
  void AddFile(std::string_view bytes);

  bool empty() const { return patterns_.empty(); }
  // Whether `path`, as written in the source, is excluded. The source's root never is.
  bool Cover(std::string_view path, bool is_directory) const;
  // Returns the patterns that have not affected any path, in this object or in a copy of it.
  std::vector<std::string> Unmatched() const;

 private:
  struct Pattern {
    std::string text;
    std::vector<std::string> parts;  // Empty if the pattern can never match.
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

// Which paths of a writable layer are packed.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

class FileTree;
class MergedTree;

// Paths are literal, and no link in them is followed: whoever wrote the layer chose its links.
class PathSelection {
 public:
  enum Place { kOutside, kParent, kInside };

  PathSelection() = default;
  // With no `only`, all is kept that is not omitted. A path that is not absolute is a usage error.
  PathSelection(const std::vector<std::string>& only, const std::vector<std::string>& omit);

  bool KeepsAll() const { return parents_.empty() && omit_.empty(); }
  // `path` is relative to the root, with single slashes.
  Place PlaceOf(std::string_view path) const;

  // Takes a tree made of the entries that are not outside, and leaves it with no effect on `lower`
  // outside the selection, but for the attributes of parents. Throws if that cannot be, or if a
  // path of `only` exists nowhere.
  void Trim(FileTree& tree, const MergedTree& lower) const;

 private:
  class Trimmer;
  using Names = std::set<std::string, std::less<>>;

  Names only_;
  Names omit_;
  // The directories above `only_`, each with the names in it that lead there. The root is "".
  std::map<std::string, Names, std::less<>> parents_;
};

}  // namespace dsec

// Selects which paths of a writable layer go into the new layer, for --only and --omit.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

class FileTree;
class MergedTree;

// Paths are literal. Links in them are not followed, because whoever wrote the layer chose its
// links.
class PathSelection {
 public:
  enum Place { kOutside, kParent, kInside };

  PathSelection() = default;
  // If `only` is empty, everything that is not omitted is kept. A relative path is a usage error.
  PathSelection(const std::vector<std::string>& only, const std::vector<std::string>& omit);

  // Makes Trim() keep all that the selected paths hold, and not only what changed there.
  void IncludeLower() { with_lower_ = true; }

  bool KeepsAll() const { return parents_.empty() && omit_.empty(); }
  // `path` is relative to the root, with single slashes.
  Place PlaceOf(std::string_view path) const;

  // `tree` must have been built from the entries that are not kOutside. Trims it so that it changes
  // nothing in `lower` outside the selection, except the attributes of parent directories. Throws
  // if that is impossible, or if a path in `only` exists in neither tree.
  void Trim(FileTree& tree, const MergedTree& lower) const;

 private:
  class Trimmer;
  using Names = std::set<std::string, std::less<>>;

  bool with_lower_ = false;
  Names only_;
  Names omit_;
  // Maps each ancestor of a path in `only_` to its children that lead to such paths. The root is
  // "".
  std::map<std::string, Names, std::less<>> parents_;
};

}  // namespace dsec

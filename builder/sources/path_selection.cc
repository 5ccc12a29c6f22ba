#include "builder/sources/path_selection.h"

#include <utility>

#include "base/text.h"
#include "builder/sources/sources.h"

namespace dsec {
namespace {

std::string Child(std::string_view directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.empty() ? "" : "/", name);
}

std::string Relative(std::string_view flag, std::string_view path) {
  std::string relative;
  bool valid = path.starts_with('/');
  for (const std::string_view part : Split(path, '/')) {
    valid = valid && part != "..";
    if (!part.empty() && part != ".") relative = Child(relative, part);
  }
  if (!valid) Fail(ErrorKind::kUsage, "{} '{}': give an absolute path with no '..'", flag, path);
  return relative;
}

// Whether `tree` has `path`, without following links.
bool Has(const MergedTree& tree, std::string_view path) {
  std::optional<MergedTree::Node> node = tree.Root();
  for (const std::string_view part : Split(path, '/')) {
    if (node) node = tree.Find(*node, part);
  }
  return node.has_value();
}

// Whether `paths` has `path` or a directory above it, other than the root.
bool Covers(const std::set<std::string, std::less<>>& paths, std::string_view path) {
  if (paths.empty()) return false;
  for (size_t end = path.find('/'); end != std::string_view::npos; end = path.find('/', end + 1)) {
    if (paths.contains(path.substr(0, end))) return true;
  }
  return paths.contains(path);
}

}  // namespace

// A parent directory that was deleted or replaced would hide more of the lower layers than was
// selected. The trimmer makes such a parent merge with the lower layers again, and applies the
// deletion to the selected paths only.
class PathSelection::Trimmer {
 public:
  Trimmer(const PathSelection& selection, FileTree& tree, const MergedTree& lower)
      : selection_(selection), tree_(tree), lower_(lower) {}

  // `below` is what the lower layers have at `path`. `hidden` is true if the writable layer hid it.
  void TrimParent(const std::string& path, const std::optional<MergedTree::Node>& below,
                  bool hidden) {
    const Names& names = selection_.parents_.at(path);
    if (TreeNode* own = tree_.FindOwn(path); own != nullptr && own->attributes.IsDirectory()) {
      hidden = std::exchange(own->opaque, false) || hidden;
      std::erase_if(own->entries, [&](const auto& entry) { return !names.contains(entry.first); });
    } else if (own != nullptr) {
      hidden = true;
      Erase(path);
    }
    for (const std::string& name : names) {
      const std::string child = Child(path, name);
      const auto child_below = below ? lower_.Find(*below, name) : std::nullopt;
      const Place place = selection_.PlaceOf(child);
      if (place == kParent) TrimParent(child, child_below, hidden);
      // The whiteout deletes the child, or makes it opaque if this layer has a directory there.
      if (place == kInside && hidden && child_below) tree_.AddWhiteout(child);
    }

    TreeNode* own = tree_.FindOwn(path);
    if (own == nullptr) return;
    if (own->entries.empty()) {
      *own = {.implied = true};
      Erase(path);
    } else if (below && !below->IsDirectory()) {
      Fail(
          ErrorKind::kContent,
          "/{0} has become a directory, so what is in it cannot be kept without hiding the file or "
          "link below; give --only /{0}",
          path);
    }
  }

  // Copies in whatever shows through from `below` at and under `path`.
  void FillFromBelow(const std::string& path, const MergedTree::Node& below) {
    if (selection_.PlaceOf(path) == kOutside) return;
    const TreeNode* own = tree_.FindOwn(path);
    if (own == nullptr && selection_.PlaceOf(path) == kInside) {
      ForEntry(path, [&] { tree_.AddFromBelow(path, path); });
    } else if (below.IsDirectory() &&
               (own == nullptr || (own->attributes.IsDirectory() && !own->opaque))) {
      for (const MergedTree::Entry& entry : lower_.List(below))
        FillFromBelow(Child(path, entry.name), entry.node);
    }
  }

  // Drops what refers to the lower layers, so that the tree only adds to any others.
  void Untie(const std::string& path, TreeNode& node) {
    node.opaque = false;
    node.implied = selection_.PlaceOf(path) == kParent;
    std::erase_if(node.entries, [](auto& entry) { return entry.second->attributes.IsWhiteout(); });
    for (const auto& [name, child] : node.entries) {
      if (child->attributes.IsDirectory()) Untie(Child(path, name), *child);
    }
  }

  // Unlike FileTree::Remove(), this follows no link.
  void Erase(std::string_view path) {
    const size_t name_start = path.rfind('/') + 1;
    TreeNode* parent = tree_.FindOwn(path.substr(0, name_start));
    if (parent != nullptr) parent->entries.erase(std::string(path.substr(name_start)));
  }

 private:
  const PathSelection& selection_;
  FileTree& tree_;
  const MergedTree& lower_;
};

PathSelection::PathSelection(const std::vector<std::string>& only,
                             const std::vector<std::string>& omit) {
  for (const std::string& path : omit) omit_.insert(Relative("--omit", path));
  if (omit_.contains("")) Fail(ErrorKind::kUsage, "--omit / would leave nothing to build");
  for (const std::string& path : only) only_.insert(Relative("--only", path));
  if (only_.contains("")) only_.clear();
  for (const std::string& path : only_) {
    const std::vector<std::string_view> parts = Split(path, '/');
    if (parts.size() > limits::kDepth) {
      Fail(ErrorKind::kUsage, "--only: the path is deeper than {}", limits::kDepth);
    }
    std::string parent;
    for (const std::string_view part : parts) {
      parents_[parent].emplace(part);
      parent = Child(parent, part);
    }
  }
}

PathSelection::Place PathSelection::PlaceOf(std::string_view path) const {
  if (Covers(omit_, path)) return kOutside;
  if (only_.empty() || Covers(only_, path)) return kInside;
  return parents_.contains(path) ? kParent : kOutside;
}

void PathSelection::Trim(FileTree& tree, const MergedTree& lower) const {
  for (const std::string& path : only_) {
    if (PlaceOf(path) == kOutside || tree.FindOwn(path) != nullptr || Has(lower, path)) continue;
    Fail(ErrorKind::kNotFound,
         "--only /{}: neither the writable layer nor the layers below have that path; check its "
         "spelling, and that it leads through no link",
         path);
  }
  Trimmer trimmer(*this, tree, lower);
  // Omitted paths can still be in the tree, because a renamed directory is copied with all its
  // lower entries.
  for (const std::string& path : omit_) trimmer.Erase(path);
  if (only_.empty()) return;
  trimmer.TrimParent("", lower.Root(), /*hidden=*/false);
  if (!with_lower_) return;
  trimmer.FillFromBelow("", lower.Root());
  for (const std::string& path : omit_) trimmer.Erase(path);
  trimmer.Untie("", *tree.FindOwn(""));
}

}  // namespace dsec

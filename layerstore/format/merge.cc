#include "layerstore/format/merge.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

using Node = MergedTree::Node;
using Place = MergedTree::Place;

constexpr int kMaxLinksInPath = 40;  // As in the kernel.

// Builds the merged node of a directory from its inodes in each layer, top first.
class DirectoryMerger {
 public:
  // Returns whether a directory further down could still matter.
  bool Add(const Place& place, bool implied, bool opaque) {
    if (node_.implied) node_.shown = place;
    if (!node_.opaque) node_.directories.push_back(place);
    node_.implied = node_.implied && implied;
    node_.opaque = node_.opaque || opaque;
    return node_.implied || !node_.opaque;
  }
  // Call this when the next layer down has a file or a whiteout. The directory then inherits
  // nothing more.
  void End() {
    node_.implied = false;
    node_.opaque = true;
  }
  Node& node() { return node_; }

 private:
  Node node_{.implied = true};
};

void CheckDepth(size_t depth) {
  if (depth > kMaxDepth) Fail(ErrorKind::kDamaged, "the tree is deeper than {}", kMaxDepth);
}

// Walking a tree in which a directory has two names might never end.
[[noreturn]] void FailTwoNames(const std::string& path) {
  Fail(ErrorKind::kDamaged, "the directory {} has two names", path);
}

void CheckSnapshots(const std::vector<TreeLayer>& layers) {
  std::vector<Digest> below;
  std::vector<std::string> labels;
  for (const TreeLayer& layer : layers) {
    const std::vector<Digest>& made_on = layer.manifest->made_on;
    if (!made_on.empty() && made_on != below) {
      std::vector<std::string> digests;
      digests.reserve(made_on.size());
      for (const Digest& digest : made_on) digests.push_back(digest.ToString());
      Fail(ErrorKind::kConflict,
           "{} was made on other layers than it stands on ({}); put it directly on {}",
           layer.name.Label(), labels.empty() ? "none" : Join(labels, ","), Join(digests, ","));
    }
    below.push_back(*layer.name.digest());
    labels.push_back(layer.name.Label());
  }
}

// Plans a composition. It walks only the directories that several layers have, which are a small
// part of the tree.
class CompositionPlanner {
 public:
  explicit CompositionPlanner(const MergedTree& tree) : tree_(tree), layers_(tree.layers()) {}

  Composition Plan() && {
    const Node root = tree_.Root();
    plan_.first_layer = root.directories.back().layer;
    Visit("", root, 0);
    return std::move(plan_);
  }

 private:
  void Visit(const std::string& path, const Node& node, size_t depth) {
    CheckDepth(depth);
    if (!seen_.insert(node.directories.front()).second) FailTwoNames(path);
    Attributes attributes = tree_.ImageOf(node).AttributesOf(node.shown.inode);
    std::erase_if(attributes.xattrs, [](const auto& xattr) { return IsOverlayMark(xattr.first); });
    plan_.directories.push_back({path, std::move(attributes)});
    const size_t planned = plan_.directories.size();

    std::set<std::string_view> names;
    for (const Place& place : std::span(node.directories).first(node.directories.size() - 1)) {
      for (const ErofsReader::Entry& entry : layers_[place.layer].image->List(place.inode)) {
        if (entry.is_directory) names.insert(entry.name);
      }
    }
    for (const std::string_view name : names) {
      const std::optional<Node> child = tree_.Find(node, name);
      if (!child || !child->IsDirectory()) continue;
      const std::string child_path = (Path(path) / name).native();
      CheckHidesNoLink(node, name, child_path, child->directories.back());
      Visit(child_path, *child, depth + 1);
    }
    const Place& top = node.directories.front();
    const bool needed = depth == 0 || tree_.AttributesOf(node) != tree_.AttributesOf({top});
    if (!needed && plan_.directories.size() == planned) plan_.directories.pop_back();
  }

  // `lowest` is the directory at `path` in the lowest layer that has one.
  void CheckHidesNoLink(const Node& parent, std::string_view name, const std::string& path,
                        const Place& lowest) const {
    const TreeLayer& upper = layers_[lowest.layer];
    // Bases and snapshots were made on the layers below them, so if they hide a link, that is
    // deliberate.
    if (upper.name.kind() != Kind::kWorkspace && upper.name.kind() != Kind::kToolkit) return;
    Node parent_below = parent;
    std::erase_if(parent_below.directories,
                  [&](const Place& place) { return place.layer >= lowest.layer; });
    const std::optional<Node> link = tree_.Find(parent_below, name);
    if (!link || !S_ISLNK(tree_.ImageOf(*link).ModeOf(link->shown.inode)) ||
        upper.image->AttributesOf(lowest.inode).xattrs.contains(kOpaqueXattr)) {
      return;
    }
    const MergedTree below({layers_.begin(), layers_.begin() + static_cast<long>(lowest.layer)});
    const std::optional<Node> target = below.FindPath(path, true);
    if (!target || !target->IsDirectory()) return;
    std::vector<std::string> labels;
    for (const TreeLayer& layer : below.layers()) labels.push_back(layer.name.Label());
    const bool made_by_sandbox = !layers_[link->shown.layer].manifest->made_on.empty();
    Fail(made_by_sandbox ? ErrorKind::kContent : ErrorKind::kConflict,
         "{0} has a directory /{1}, which would hide the link /{1} -> {2} in {3}; rebuild it with "
         "--on {4}",
         upper.name.Label(), path, tree_.ImageOf(*link).TargetOf(link->shown.inode),
         labels[link->shown.layer], Join(labels, ","));
  }

  const MergedTree& tree_;
  const std::vector<TreeLayer>& layers_;
  Composition plan_;
  std::set<Place> seen_;
};

}  // namespace

Node MergedTree::Root() const {
  DirectoryMerger merger;
  for (size_t index = layers_.size(); index-- > 0;) {
    const TreeLayer& layer = layers_[index];
    const Place place{index, layer.image->root()};
    if (!merger.Add(place, layer.manifest->IsImplied(place.inode), layer.manifest->opaque_root)) {
      break;
    }
  }
  return std::move(merger.node());
}

std::optional<Node> MergedTree::Find(const Node& directory, std::string_view name) const {
  return FindEntry(directory, name, /*or_whiteout=*/false);
}

std::optional<Node> MergedTree::FindEntry(const Node& directory, std::string_view name,
                                          bool or_whiteout) const {
  DirectoryMerger merger;
  for (const Place& parent : directory.directories) {
    const TreeLayer& layer = layers_[parent.layer];
    const auto inode = layer.image->Find(parent.inode, name);
    if (!inode) continue;
    const Place place{parent.layer, *inode};
    const Attributes attributes = layer.image->AttributesOf(*inode);
    if (!attributes.IsDirectory()) {
      merger.End();
      if (merger.node().IsDirectory() || (attributes.IsWhiteout() && !or_whiteout)) break;
      return Node{place};
    }
    const bool opaque = attributes.xattrs.contains(kOpaqueXattr);
    if (!merger.Add(place, layer.manifest->IsImplied(*inode), opaque)) break;
  }
  if (!merger.node().IsDirectory()) return std::nullopt;
  return std::move(merger.node());
}

std::vector<MergedTree::Entry> MergedTree::List(const Node& directory, bool with_whiteouts) const {
  std::set<std::string_view> names;
  for (const Place& place : directory.directories) {
    for (const auto& entry : layers_[place.layer].image->List(place.inode))
      names.insert(entry.name);
  }
  std::vector<Entry> entries;
  for (const std::string_view name : names) {
    if (auto node = FindEntry(directory, name, with_whiteouts))
      entries.push_back({name, std::move(*node)});
  }
  return entries;
}

std::optional<Node> MergedTree::FindPath(std::string_view path, bool follow) const {
  std::vector<Node> trail = {Root()};
  std::vector<std::string> pending;  // Last part first.
  const auto push = [&](std::string_view more) {
    const std::vector<std::string_view> parts = Split(more, '/');
    pending.insert(pending.end(), parts.rbegin(), parts.rend());
  };
  push(path);
  for (int links = 0; !pending.empty();) {
    const std::string part = std::move(pending.back());
    pending.pop_back();
    if (!trail.back().IsDirectory()) return std::nullopt;
    if (part == ".." && trail.size() > 1) trail.pop_back();
    if (part.empty() || part == "." || part == "..") continue;
    std::optional<Node> node = Find(trail.back(), part);
    if (!node) return std::nullopt;
    if (S_ISLNK(ImageOf(*node).ModeOf(node->shown.inode)) && (follow || !pending.empty())) {
      if (++links > kMaxLinksInPath) return std::nullopt;
      const std::string target = ImageOf(*node).TargetOf(node->shown.inode);
      if (target.starts_with('/')) trail.resize(1);
      push(target);
    } else {
      trail.push_back(std::move(*node));
    }
  }
  return std::move(trail.back());
}

void MergedTree::Walk(
    const Node& directory,
    const std::function<void(const std::string& path, const Node& node)>& visit) const {
  std::set<Place> seen;
  const std::function<void(const Node&, const std::string&, size_t)> walk =
      [&](const Node& parent, const std::string& prefix, size_t depth) {
        CheckDepth(depth);
        for (const Entry& entry : List(parent)) {
          const std::string path = prefix + std::string(entry.name);
          visit(path, entry.node);
          if (!entry.node.IsDirectory()) continue;
          if (!seen.insert(entry.node.directories.front()).second) FailTwoNames(path);
          walk(entry.node, path + "/", depth + 1);
        }
      };
  walk(directory, "", 0);
}

Attributes MergedTree::AttributesOf(const Node& node) const {
  Attributes attributes = ImageOf(node).AttributesOf(node.shown.inode);
  Xattrs shown;
  for (auto& [name, value] : attributes.xattrs) {
    if (name.starts_with(kEscapedOverlayPrefix)) {
      shown[std::string(kOverlayPrefix) + name.substr(kEscapedOverlayPrefix.size())] = value;
    } else if (!IsOverlayMark(name)) {
      shown[name] = value;
    }
  }
  attributes.xattrs = std::move(shown);
  return attributes;
}

Composition PlanComposition(const MergedTree& tree) {
  CheckSnapshots(tree.layers());
  return CompositionPlanner(tree).Plan();
}

}  // namespace dsec

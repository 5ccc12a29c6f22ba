// How layers merge into one tree: overlayfs's rules, plus the two that it does not know. An opaque
// root hides all below it, and a directory that a layer only implies keeps its attributes from
// below.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "layerstore/core/names.h"
#include "layerstore/format/erofs_reader.h"
#include "layerstore/format/manifest.h"

namespace dsec {

// What the layer points at must outlive everything made from it.
struct TreeLayer {
  LayerRef name;  // Pinned.
  const Manifest* manifest = nullptr;
  const ErofsReader* image = nullptr;
};

// Safe for concurrent use.
class MergedTree {
 public:
  struct Place {
    size_t layer = 0;
    ErofsReader::InodeNumber inode = 0;
    auto operator<=>(const Place&) const = default;
  };

  struct Node {
    // Whose attributes and content show.
    Place shown;
    // For a directory, those whose entries it merges, top first. Otherwise empty.
    std::vector<Place> directories;
    // What a directory would do to more layers below all of these.
    bool implied = false;
    bool opaque = false;

    bool IsDirectory() const { return !directories.empty(); }
  };

  struct Entry {
    std::string_view name;
    Node node;
  };

  // `layers` are bottom first, and there is at least one.
  explicit MergedTree(std::vector<TreeLayer> layers) : layers_(std::move(layers)) {}

  const std::vector<TreeLayer>& layers() const { return layers_; }
  const ErofsReader& ImageOf(const Node& node) const { return *layers_[node.shown.layer].image; }

  Node Root() const;
  std::optional<Node> Find(const Node& directory, std::string_view name) const;
  // Sorted by name. `with_whiteouts` adds those that would act on more layers below.
  std::vector<Entry> List(const Node& directory, bool with_whiteouts = false) const;
  // Follows links on the way as a process in the tree would, and the last one if `follow`.
  // Returns nothing for a path that is missing or loops.
  std::optional<Node> FindPath(std::string_view path, bool follow) const;
  // Visits all below `directory`, each directory before its entries, with relative paths.
  void Walk(const Node& directory,
            const std::function<void(const std::string& path, const Node& node)>& visit) const;

  // As a mount shows them: without overlayfs's marks, and with escaped xattrs unescaped.
  Attributes AttributesOf(const Node& node) const;

 private:
  std::optional<Node> FindEntry(const Node& directory, std::string_view name,
                                bool or_whiteout) const;

  std::vector<TreeLayer> layers_;
};

// What a mount must do for overlayfs to show the merged tree.
struct Composition {
  struct Directory {
    std::string path;  // Relative. Empty for the root.
    Attributes attributes;
    static void Fields(auto& self, auto& visit) { visit(self.path, self.attributes); }
  };

  // The layers below this one are hidden by an opaque root.
  size_t first_layer = 0;
  // The root, then every directory that needs attributes from below, each after its parent. They
  // make a small top layer. Their xattrs are as overlayfs wants them stored.
  std::vector<Directory> directories;
};

// Also checks that the layers belong together: throws if a snapshot stands on other layers than it
// was made on, or a workspace's or toolkit's directory would hide a link to a directory.
Composition PlanComposition(const MergedTree& tree);

}  // namespace dsec

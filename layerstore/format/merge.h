// Merges layers into one tree. The rules are those of overlayfs, plus two that it does not have: an
// opaque root hides all lower layers, and a directory that a layer only implies keeps its
// attributes from the layers below.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "layerstore/core/names.h"
#include "layerstore/format/erofs_reader.h"
#include "layerstore/format/manifest.h"

namespace dsec {

// The manifest and the image must outlive every object that is made from this layer.
struct TreeLayer {
  LayerRef name;  // Includes the digest.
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
    // The inode whose attributes and content are visible.
    Place shown;
    // For a directory, the directories whose entries are merged, top first. Otherwise empty.
    std::vector<Place> directories;
    // How the merged directory would act on further layers, if any were put below these.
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
  // Sorted by name. `with_whiteouts` adds the whiteouts that would act on further layers below.
  std::vector<Entry> List(const Node& directory, bool with_whiteouts = false) const;
  // Follows links as a process inside the tree would. A link at the end of the path is followed
  // only if `follow` is set. Returns nothing if the path is missing or loops.
  std::optional<Node> FindPath(std::string_view path, bool follow) const;
  // Visits everything below `directory`, each directory before its entries, with relative paths.
  void Walk(const Node& directory,
            const std::function<void(const std::string& path, const Node& node)>& visit) const;

  // Returns the attributes as a mount shows them: without overlayfs's marks, and with xattrs
  // unescaped.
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
  // The directories of a small top layer that the mount adds: the root, and then every directory
  // that needs attributes from a lower layer, each after its parent. Their xattrs are in the form
  // that overlayfs stores.
  std::vector<Directory> directories;
};

// Also checks that the layers belong together. Throws if a snapshot is not on the layers that it
// was made on, or if a directory of a workspace or toolkit would hide a link to a directory.
Composition PlanComposition(const MergedTree& tree);

}  // namespace dsec

#include "builder/oci/collapse.h"

#include <algorithm>

#include "builder/erofs/erofs_writer.h"
#include "builder/tree/file_tree.h"
#include "layerstore/publish/pack_writer.h"

namespace dsec {
namespace {

// Layers below both limits are merged. Mounting such a layer separately would slow every start by
// more than sharing its metadata and page cache between images saves. Chunks are shared either way.
constexpr uint64_t kSmallLayerBytes = 8 * kMiB;
constexpr uint64_t kSmallLayerEntries = 2000;

bool IsSmall(const StoredLayer* layer) {
  return layer->manifest().unpacked_bytes < kSmallLayerBytes &&
         layer->manifest().entry_count < kSmallLayerEntries;
}

bool ChangesNothing(const StoredLayer* layer) {
  const Manifest& manifest = layer->manifest();
  return manifest.entry_count == 1 && !manifest.implied_directories.empty() &&
         !manifest.opaque_root;
}

// Calls `make` to derive a tree from `layers`, and stores that tree as a layer. Returns nothing if
// `make` returns null.
template <typename Make>
std::optional<Digest> StoreDerivedLayer(ChunkChecker& checker,
                                        std::vector<const StoredLayer*> layers, bool fresh,
                                        const Make& make) {
  ObjectStore& store = checker.store();
  IndexLog log(store);
  PackWriter packs(log);
  LowerTree lower(std::move(layers), [&](const PackId& pack) { return packs.IndexOf(pack); });
  FileTree tree({.lower = &lower, .directories_replace_links = true});
  const TreeNode* root = make(lower, tree);
  if (root == nullptr) return std::nullopt;
  const NewLayer layer = LayOutLayer(*root, packs.packs());
  if (fresh || !HasWholeLayer(checker, layer.digest, Condemned(store)))
    WriteLayer(store, layer, [] {});
  return layer.digest;
}

// Overlayfs shows the link count from a file's own layer, even after upper layers have deleted some
// of the file's names. This builds a top layer that repeats such files with the right count.
const TreeNode* RecountLinks(LowerTree& lower, FileTree& tree) {
  const std::vector<std::string> files = lower.FilesWithHiddenNames();
  for (const std::string& file : files) {
    for (const std::string& name : lower.NamesOfFile(file)) tree.AddFromBelow(name, name);
  }
  return files.empty() ? nullptr : &tree.root();
}

const TreeNode* MergeAll(LowerTree& lower, FileTree& /*tree*/) { return &lower.CopyAsLayer(); }

const TreeNode* EmptyTree(LowerTree& /*lower*/, FileTree& tree) { return &tree.root(); }

// Adds the mount points of volumes as Docker does: owned by root, and following links on the way.
const TreeNode* AddMissingDirectories(const std::vector<std::string>& directories, LowerTree& lower,
                                      FileTree& tree) {
  bool added = false;
  for (const std::string& directory : directories) {
    if (!lower.HasRoomFor(directory)) continue;
    tree.AddImplied(directory);
    added = true;
  }
  return added ? &tree.root() : nullptr;
}

std::vector<Digest> MergeSmall(ChunkChecker& checker, std::vector<const StoredLayer*> layers,
                               size_t kept, bool fresh) {
  const auto idle = std::ranges::remove_if(std::span(layers).subspan(kept), ChangesNothing);
  layers.resize(layers.size() - idle.size());
  if (layers.empty()) return {*StoreDerivedLayer(checker, {}, fresh, EmptyTree)};
  std::optional<StoredLayer> recounted;
  if (layers.size() > 1) {
    if (const auto digest = StoreDerivedLayer(checker, layers, fresh, RecountLinks)) {
      layers.push_back(&recounted.emplace(Alone(checker.store()), LayerRef(*digest)));
    }
  }
  std::vector<Digest> collapsed;
  auto first = layers.begin();
  while (collapsed.size() < std::max<size_t>(kept, 1)) collapsed.push_back((*first++)->digest());
  while (first != layers.end()) {
    const auto last = std::max(std::find_if_not(first, layers.end(), IsSmall), first + 1);
    collapsed.push_back(last == first + 1
                            ? (*first)->digest()
                            : *StoreDerivedLayer(checker, {first, last}, fresh, MergeAll));
    first = last;
  }
  return collapsed;
}

}  // namespace

CollapsedLayers Collapse(ChunkChecker& checker, std::vector<const StoredLayer*> layers, size_t kept,
                         const std::vector<std::string>& directories, bool fresh) {
  CollapsedLayers collapsed{MergeSmall(checker, layers, kept, fresh)};
  const auto add_missing = std::bind_front(AddMissingDirectories, directories);
  if (!directories.empty())
    collapsed.directories = StoreDerivedLayer(checker, std::move(layers), fresh, add_missing);
  return collapsed;
}

}  // namespace dsec

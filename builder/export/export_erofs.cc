#include <cstddef>
#include <deque>
#include <map>

#include "builder/erofs/erofs_writer.h"
#include "builder/export/export.h"
#include "layerstore/read/content_reader.h"

namespace dsec {
namespace {

using Node = MergedTree::Node;

// A copy of the tree as a mount would show it. The image will not be mounted under overlayfs, so
// its xattrs are not escaped as a layer's are.
class FlattenedTree {
 public:
  struct Source {
    const StoredLayer* layer;
    FilePiece piece;
  };

  FlattenedTree(const StoredTree& tree, const std::function<void()>& tick) : tree_(tree) {
    const Node root = tree.merged().Root();
    std::map<std::string, TreeNode*> directories = {{"", NodeFor(root)}};
    tree.merged().Walk(root, [&](const std::string& path, const Node& node) {
      tick();
      const size_t name_start = path.rfind('/') + 1;
      TreeNode* copy = NodeFor(node);
      directories.at(path.substr(0, name_start))->entries[path.substr(name_start)] = copy;
      if (node.IsDirectory()) directories[path + "/"] = copy;
    });
  }

  const TreeNode& root() const { return nodes_.front(); }
  // The image has no packs. A chunk's location is used only to carry an index into `sources_`
  // through the layout.
  const Source& SourceOf(const ChunkLocation& location) const { return sources_[location.offset]; }

 private:
  TreeNode* NodeFor(const Node& node) {
    TreeNode*& copy = copies_[node.shown];
    if (copy != nullptr && !node.IsDirectory()) return copy;
    copy = &nodes_.emplace_back(TreeNode{.attributes = tree_.merged().AttributesOf(node)});
    if (copy->attributes.IsSymlink()) copy->link_target = tree_.TargetOf(node);
    if (copy->attributes.IsRegular()) copy->content.size = tree_.SizeOf(node);
    for (const FilePiece& piece : tree_.PiecesOf(node)) {
      const ChunkLocation number{.offset = static_cast<uint32_t>(sources_.size())};
      copy->content.pieces.push_back({piece.offset, piece.size, number, piece.chunk.digest});
      sources_.push_back({&tree_.LayerOf(node), piece});
    }
    return copy;
  }

  const StoredTree& tree_;
  std::deque<TreeNode> nodes_;
  std::map<MergedTree::Place, TreeNode*> copies_;
  std::deque<Source> sources_;
};

}  // namespace

void ExportErofs(const StoredTree& tree, const ExportSink& sink) {
  tree.LoadChunkLists();
  const FlattenedTree shown(tree, sink.tick);
  NewLayer image = LayOutLayer(shown.root(), {PackId()});
  image.metadata[erofs::kSuperblockOffset + offsetof(erofs::Superblock, extra_devices)] = 0;
  sink.file.Write(image.metadata);

  ContentReader reader;
  auto location = image.locations.chunks.begin();
  for (const Chunk& chunk : image.Chunks()) {
    const auto& [layer, piece] = shown.SourceOf(*location++);
    reader.Read(*layer, piece, [&sink, offset = chunk.offset](std::string_view data) {
      sink.tick();
      sink.file.ExtendTo(offset);
      sink.file.Write(data);
    });
  }
  reader.Finish();
  sink.file.ExtendTo(image.manifest.device_size);
}

}  // namespace dsec

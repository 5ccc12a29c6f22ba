#include "layerstore/read/tree_diff.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace dsec {
namespace {

using Node = MergedTree::Node;

// Every path of a tree.
class Listing {
 public:
  explicit Listing(const StoredTree& tree) : tree_(tree) {
    tree.LoadChunkLists();
    const MergedTree& merged = tree.merged();
    nodes_.emplace("/", merged.Root());
    merged.Walk(merged.Root(), [&](const std::string& path, const Node& node) {
      const std::string& stored = nodes_.emplace("/" + path, node).first->first;
      if (!node.IsDirectory() && merged.ImageOf(node).LinksOf(node.shown.inode) > 1) {
        first_names_.try_emplace(node.shown, stored);
      }
    });
  }

  const StoredTree& tree() const { return tree_; }
  const std::map<std::string, Node>& nodes() const { return nodes_; }

  // Returns the first path of the file's hard links, which may be `path` itself.
  std::string_view FirstNameOf(const std::string& path) const {
    const auto first = first_names_.find(nodes_.at(path).shown);
    return first != first_names_.end() ? first->second : std::string_view(path);
  }

 private:
  const StoredTree& tree_;
  std::map<std::string, Node> nodes_;
  std::map<MergedTree::Place, std::string_view> first_names_;
};

// Chunking is deterministic, so files with equal bytes have equal chunk digests.
bool SameContent(const StoredTree& older, const Node& a, const StoredTree& newer, const Node& b) {
  const auto key = [](const FilePiece& piece) {
    return std::tuple(piece.offset, piece.size, piece.offset_in_chunk, piece.chunk.digest);
  };
  return older.SizeOf(a) == newer.SizeOf(b) &&
         std::ranges::equal(older.PiecesOf(a), newer.PiecesOf(b), {}, key, key);
}

std::vector<std::string> Compare(const Listing& older, const Listing& newer,
                                 const std::string& path) {
  const Node& old_node = older.nodes().at(path);
  const Node& new_node = newer.nodes().at(path);
  const Attributes a = older.tree().merged().AttributesOf(old_node);
  const Attributes b = newer.tree().merged().AttributesOf(new_node);
  if ((a.mode & S_IFMT) != (b.mode & S_IFMT)) return {"type"};
  std::vector<std::string> aspects;
  const auto note = [&](const char* aspect, bool differs) {
    if (differs) aspects.emplace_back(aspect);
  };
  note("content", a.IsRegular() && !SameContent(older.tree(), old_node, newer.tree(), new_node));
  note("target",
       a.IsSymlink() && older.tree().TargetOf(old_node) != newer.tree().TargetOf(new_node));
  note("device", a.device_major != b.device_major || a.device_minor != b.device_minor);
  note("mode", a.mode != b.mode);
  note("owner", a.uid != b.uid || a.gid != b.gid);
  note("time", a.mtime != b.mtime || a.mtime_nanoseconds != b.mtime_nanoseconds);
  note("xattrs", a.xattrs != b.xattrs);
  note("links", older.FirstNameOf(path) != newer.FirstNameOf(path));
  return aspects;
}

void CountNewBytes(const StoredTree& older, const Listing& newer, TreeDiff& diff) {
  std::unordered_set<Digest> known;
  for (size_t i = 0; i < older.layer_count(); ++i) {
    for (const Chunk& chunk : older.layer(i).chunks()) known.insert(chunk.digest);
  }
  for (const auto& [path, node] : newer.nodes()) {
    const StoredLayer& layer = newer.tree().LayerOf(node);
    for (const FilePiece& piece : newer.tree().PiecesOf(node)) {
      if (!known.insert(piece.chunk.digest).second) continue;
      diff.new_bytes += piece.chunk.size;
      diff.new_stored_bytes += layer.locations().chunks[piece.chunk_index].stored_size;
    }
  }
}

}  // namespace

TreeDiff DiffTrees(const StoredTree& older, const StoredTree& newer) {
  const Listing before(older);
  const Listing after(newer);
  TreeDiff diff;
  for (const auto& [path, node] : before.nodes()) {
    if (!after.nodes().contains(path)) diff.entries.push_back({path, TreeDiff::Change::kRemoved});
  }
  for (const auto& [path, node] : after.nodes()) {
    if (!before.nodes().contains(path)) {
      diff.entries.push_back({path, TreeDiff::Change::kAdded});
    } else if (auto aspects = Compare(before, after, path); !aspects.empty()) {
      diff.entries.push_back({path, TreeDiff::Change::kChanged, std::move(aspects)});
    }
  }
  std::ranges::sort(diff.entries, {}, &TreeDiff::Entry::path);
  CountNewBytes(older, after, diff);
  return diff;
}

}  // namespace dsec

#include "builder/tree/lower_tree.h"

#include "base/error.h"
#include "base/text.h"
#include "builder/tree/recipe.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// A question is one of these letters followed by a path. Questions are stored in conversion
// records; see docs/format.md.
constexpr char kLink = 'l';
constexpr char kDirectory = 'd';
constexpr char kFile = 'f';

std::vector<const StoredLayer*> LayersOf(const StoredTree& tree) {
  std::vector<const StoredLayer*> layers;
  layers.reserve(tree.layer_count());
  for (size_t i = 0; i < tree.layer_count(); ++i) layers.push_back(&tree.layer(i));
  return layers;
}

std::vector<TreeLayer> ViewsOf(const std::vector<const StoredLayer*>& layers) {
  std::vector<TreeLayer> views;
  views.reserve(layers.size());
  for (const StoredLayer* layer : layers)
    views.push_back({layer->name(), &layer->manifest(), &layer->image()});
  return views;
}

}  // namespace

LowerTree::LowerTree(std::vector<const StoredLayer*> layers, PackIndexer index_of_pack)
    : layers_(std::move(layers)),
      index_of_pack_(std::move(index_of_pack)),
      merged_(ViewsOf(layers_)) {}

LowerTree::LowerTree(const StoredTree& tree, PackIndexer index_of_pack)
    : LowerTree(LayersOf(tree), std::move(index_of_pack)) {}

std::string LowerTree::LinkAt(const std::string& path) { return Ask(kLink, path); }

bool LowerTree::HasDirectory(const std::string& path) { return !Ask(kDirectory, path).empty(); }

std::vector<std::string> LowerTree::NamesOfFile(const std::string& path) {
  Ask(kFile, path);
  return NamesOf(path);
}

bool LowerTree::HasRoomFor(const std::string& path) const {
  if (layers_.empty()) return true;
  for (std::string_view rest = path;;
       rest = rest.substr(0, std::max(rest.rfind('/') + 1, size_t{1}) - 1)) {
    if (const auto node = merged_.FindPath(rest, true)) return rest != path && node->IsDirectory();
  }
}

bool LowerTree::WouldAnswer(const Answers& answers) {
  for (const auto& [question, answer] : answers) {
    if (Answer(question) != answer) return false;
  }
  return true;
}

std::string LowerTree::Ask(char kind, const std::string& path) {
  const auto [entry, is_new] = answers_.try_emplace(kind + path);
  if (is_new) entry->second = Answer(entry->first);
  return entry->second;
}

std::string LowerTree::Answer(const std::string& question) {
  const std::string path = question.substr(question.empty() ? 0 : 1);
  const std::optional<Node> node = Find(path);
  if (!node) return "";
  if (node->IsDirectory()) return question.starts_with(kDirectory) ? "y" : "";
  if (question.starts_with(kFile)) return Fingerprint(path);
  const ErofsReader& image = merged_.ImageOf(*node);
  if (!question.starts_with(kLink) || !S_ISLNK(image.ModeOf(node->shown.inode))) return "";
  // A path cannot lead through a link to a file, so such a link is reported as absent and is
  // replaced.
  const std::optional<Node> end = merged_.FindPath(path, true);
  return !end || end->IsDirectory() ? image.TargetOf(node->shown.inode) : "";
}

std::string LowerTree::Fingerprint(const std::string& path) {
  const MergedTree::Place file = Find(path)->shown;
  const ErofsReader& image = layers_[file.layer]->image();
  const Attributes attributes = image.AttributesOf(file.inode);
  const FileContent content = ContentOf(file, /*located=*/false);
  Encoder encoder;
  encoder(NamesOf(path), attributes, attributes.IsSymlink() ? image.TargetOf(file.inode) : "",
          content.size);
  for (const FileContent::Piece& piece : content.pieces) encoder(piece.offset, piece.digest);
  return std::string(Sha256(encoder.Take()).bytes());
}

std::optional<MergedTree::Node> LowerTree::Find(const std::string& path) const {
  if (layers_.empty()) return std::nullopt;
  std::optional<Node> node = merged_.Root();
  for (const std::string_view part : Split(path, '/')) {
    if (node && !part.empty()) node = merged_.Find(*node, part);
  }
  return node;
}

std::vector<std::string> LowerTree::NamesOf(const std::string& path) {
  const std::optional<Node> node = Find(path);
  if (!node || node->IsDirectory()) return {};
  if (merged_.ImageOf(*node).LinksOf(node->shown.inode) <= 1) return {path};
  return LinkedFiles().at(node->shown);
}

const std::map<MergedTree::Place, std::vector<std::string>>& LowerTree::LinkedFiles() {
  if (linked_files_) return *linked_files_;
  linked_files_.emplace();
  if (layers_.empty()) return *linked_files_;
  merged_.Walk(merged_.Root(), [this](const std::string& path, const Node& node) {
    if (!node.IsDirectory() && merged_.ImageOf(node).LinksOf(node.shown.inode) > 1) {
      (*linked_files_)[node.shown].push_back(path);
    }
  });
  return *linked_files_;
}

std::vector<std::string> LowerTree::FilesWithHiddenNames() {
  std::vector<std::string> files;
  for (const auto& [file, names] : LinkedFiles()) {
    if (names.size() != layers_[file.layer]->image().LinksOf(file.inode)) files.push_back(names[0]);
  }
  return files;
}

TreeNode* LowerTree::Copy(const std::string& path) {
  const std::optional<Node> node = Find(path);
  return node ? &CopyNode(*node, false, 0) : nullptr;
}

TreeNode& LowerTree::CopyAsLayer() { return CopyNode(merged_.Root(), true, 0); }

TreeNode& LowerTree::CopyNode(const Node& node, bool as_layer, size_t depth) {
  if (const auto copied = copied_files_.find(node.shown); copied != copied_files_.end()) {
    return *copied->second;
  }
  if (depth > limits::kDepth || copies_.size() >= limits::kEntries) {
    Fail(ErrorKind::kContent, "the layers pass a limit: {} entries, at a depth of {}",
         limits::kEntries, limits::kDepth);
  }
  const ErofsReader& image = merged_.ImageOf(node);
  TreeNode& copy = copies_.emplace_back();
  copy.attributes = image.AttributesOf(node.shown.inode);
  std::erase_if(copy.attributes.xattrs,
                [](const auto& xattr) { return IsOverlayMark(xattr.first); });
  if (!node.IsDirectory()) {
    if (copy.attributes.IsSymlink()) copy.link_target = image.TargetOf(node.shown.inode);
    copy.content = ContentOf(node.shown, /*located=*/true);
    return *(copied_files_[node.shown] = &copy);
  }
  copy.implied = as_layer && node.implied;
  copy.opaque = as_layer && node.opaque;
  for (const MergedTree::Entry& entry : merged_.List(node, /*with_whiteouts=*/as_layer)) {
    copy.entries.emplace_hint(copy.entries.end(), entry.name,
                              &CopyNode(entry.node, as_layer, depth + 1));
  }
  return copy;
}

FileContent LowerTree::ContentOf(const MergedTree::Place& file, bool located) const {
  const StoredLayer& layer = *layers_[file.layer];
  if (!S_ISREG(layer.image().ModeOf(file.inode))) return {};
  FileContent content{layer.image().SizeOf(file.inode)};
  for (const auto& [file_offset, start, size] : layer.image().ExtentsOf(file.inode)) {
    const std::vector<Chunk>& chunks = layer.chunks();
    for (const Chunk& chunk : Overlapping(chunks, start, start + size)) {
      if (chunk.offset < start || chunk.end() > start + size) {
        Fail(ErrorKind::kDamaged, "{} has a chunk that lies across files", layer.name().Label());
      }
      ChunkLocation location;
      if (located) {
        location = layer.locations().chunks[&chunk - chunks.data()];
        location.pack = index_of_pack_(layer.locations().packs[location.pack]);
      }
      content.pieces.push_back(
          {file_offset + chunk.offset - start, chunk.size, location, chunk.digest});
    }
  }
  return content;
}

}  // namespace dsec

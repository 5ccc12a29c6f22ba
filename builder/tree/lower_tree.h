// A view of the layers that a new layer is built on.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// Paths are relative to the root, and links in them are not followed.
class LowerTree {
 public:
  // Returns the index under which the new layer's locations refer to a pack.
  using PackIndexer = std::function<uint32_t(const PackId&)>;

  // The layers are bottom first, may be none, and must outlive this object.
  LowerTree(std::vector<const StoredLayer*> layers, PackIndexer index_of_pack);
  LowerTree(const StoredTree& tree, PackIndexer index_of_pack);

  // The next three functions are the questions that a build may ask. Their answers are recorded,
  // because the same source builds the same layer on any other layers that give the same answers.
  using Answers = std::map<std::string, std::string>;
  // Returns the target of the link at `path`, if a path could lead through it. Otherwise it is
  // empty.
  std::string LinkAt(const std::string& path);
  bool HasDirectory(const std::string& path);
  // Every name of the file at `path`. Empty for a directory.
  std::vector<std::string> NamesOfFile(const std::string& path);

  // Whether a directory could be created at `path`: nothing is there, and no file is in the way.
  // This follows links, and its answer is not recorded.
  bool HasRoomFor(const std::string& path) const;

  const Answers& answers() const { return answers_; }
  // Whether these layers give the answers that another build recorded.
  bool WouldAnswer(const Answers& answers);

  // Copies the metadata at and below `path`, or returns null if nothing is there. Each file is
  // copied only once, so hard links are preserved. The nodes live as long as this object.
  TreeNode* Copy(const std::string& path);
  // Copies all the layers as one. The copy has the same effect on further layers below as they had.
  TreeNode& CopyAsLayer();

  // Returns one name of each file whose link count is wrong because upper layers hide some names.
  std::vector<std::string> FilesWithHiddenNames();

 private:
  using Node = MergedTree::Node;

  std::optional<Node> Find(const std::string& path) const;
  std::string Answer(const std::string& question);
  std::string Ask(char kind, const std::string& path);
  std::string Fingerprint(const std::string& path);
  std::vector<std::string> NamesOf(const std::string& path);
  const std::map<MergedTree::Place, std::vector<std::string>>& LinkedFiles();
  TreeNode& CopyNode(const Node& node, bool as_layer, size_t depth);
  FileContent ContentOf(const MergedTree::Place& file, bool located) const;

  std::vector<const StoredLayer*> layers_;
  PackIndexer index_of_pack_;
  MergedTree merged_;
  Answers answers_;
  std::optional<std::map<MergedTree::Place, std::vector<std::string>>> linked_files_;
  std::deque<TreeNode> copies_;
  std::map<MergedTree::Place, TreeNode*> copied_files_;
};

}  // namespace dsec

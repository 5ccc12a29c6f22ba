#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

// The layers that a new one is built on. Paths are relative to the root, and lead through no link.
class LowerTree {
 public:
  // Gives the number by which the new layer's locations name a pack.
  using PackIndexer = std::function<uint32_t(const PackId&)>;

  // The layers are bottom first, may be none, and must outlive this object.
  LowerTree(std::vector<const StoredLayer*> layers, PackIndexer index_of_pack);
  LowerTree(const StoredTree& tree, PackIndexer index_of_pack);

  // What a build may ask. A source that gets the same answers from other layers builds the same
  // layer on those, so the answers are kept.
  using Answers = std::map<std::string, std::string>;
  // The target of a link that a path could lead through, or empty.
  std::string LinkAt(const std::string& path);
  bool HasDirectory(const std::string& path);
  // Every name of the file at `path`. Empty for a directory.
  std::vector<std::string> NamesOfFile(const std::string& path);

  // Whether nothing is at `path`, and no file is in its way. It may lead through links. The answer
  // is not kept.
  bool HasRoomFor(const std::string& path) const;

  const Answers& answers() const { return answers_; }
  bool WouldAnswer(const Answers& answers);

  // Copies what is at `path`, with all below it, but none of its bytes. A file is copied once
  // however often it is met, so hard links stay links. Null if nothing is there. Nodes live as long
  // as this object does.
  TreeNode* Copy(const std::string& path);
  // Copies everything as one layer, which does to the layers below all that these did.
  TreeNode& CopyAsLayer();

  // One name of each file whose link count is wrong, since upper layers hide some of its names.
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

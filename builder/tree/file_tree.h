#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "builder/tree/lower_tree.h"
#include "builder/tree/tree_node.h"

namespace dsec {

// The tree of a layer that is being built. Entries act as they would if they were unpacked in a
// chroot, in the order given. Errors leave naming the entry to the caller.
class FileTree {
 public:
  struct Options {
    // Where the source's root goes.
    std::string prefix;
    // The layers that this one is built on. Paths then lead through their links to directories,
    // and hard links may lead to their files. It must outlive the tree.
    LowerTree* lower = nullptr;
    // For a source that was made on those layers, and so means it if it has a directory where they
    // have a link.
    bool directories_replace_links = false;
  };

  explicit FileTree(Options options);

  // A directory takes the attributes and keeps its entries. Anything else replaces what was there.
  // The node stays where it is for as long as the tree lives.
  TreeNode& Add(std::string_view path, Attributes attributes);
  // A directory that only has to be there.
  void AddImplied(std::string_view path);
  TreeNode& AddSymlink(std::string_view path, Attributes attributes, std::string_view target);
  void AddHardLink(std::string_view path, TreeNode& node);
  // Both act on the layers below, never on this one's own entries.
  void AddWhiteout(std::string_view path);
  void MakeOpaque(std::string_view directory);

  // Puts a copy of what the layers below have at `lower_path` there. A directory comes with all
  // that is in it, and is opaque.
  TreeNode& AddFromBelow(std::string_view path, std::string_view lower_path);
  // Drops this layer's own entry, if it has one.
  void Remove(std::string_view path);

  // This layer's own entry, or null. It follows no link.
  TreeNode* FindOwn(std::string_view path);

  // The target of a hard link. Throws if there is none.
  TreeNode& FindLinkTarget(std::string_view path);

  // Call it once all entries are in.
  const TreeNode& root();
  uint64_t entry_count() const { return entry_count_; }

 private:
  using Parts = std::vector<std::string>;

  // The parts of the path from the layer's root, with every link on the way followed.
  Parts Resolve(std::string_view path, bool follow_lower_link_at_end) const;
  // This layer's entry, and whether what is below shows at that path.
  std::pair<TreeNode*, bool> LookUp(std::span<const std::string> parts);
  // Whether there is no directory at `parts` for a whiteout to act in.
  bool IsNoPlaceForWhiteout(std::span<const std::string> parts);
  TreeNode& MakeDirectories(std::span<const std::string> parts);
  // The entry that a non-directory at `path` goes in.
  TreeNode*& EntryFor(std::string_view path);
  TreeNode* NewWhiteout();
  void CountEntry();

  const Options options_;
  std::deque<TreeNode> nodes_;
  // The names below of files that got a new hard link. Those still in sight at the end join it.
  std::map<std::string, TreeNode*> linked_below_;
  uint64_t entry_count_ = 0;
};

}  // namespace dsec

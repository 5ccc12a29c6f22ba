#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "builder/file_content.h"
#include "layerstore/attributes.h"
#include "layerstore/merge.h"

namespace dsec {

// One inode. Hard links are several entries that point at one node.
struct TreeNode {
  Attributes attributes;  // Its xattrs are as they will be stored, without overlayfs's marks.
  bool implied = false;   // A directory that takes its attributes from below, if it is there.
  bool opaque = false;    // A directory that hides the entries below.
  FileContent content;
  std::string link_target;
  std::map<std::string, TreeNode*, std::less<>> entries;
};

// The tree of a layer that is being built. Entries act as they would if they were unpacked in a
// chroot, in the order given. Errors leave naming the entry to the caller.
class FileTree {
 public:
  struct Options {
    // Where the source's root goes.
    std::string prefix;
    // The layers that this one is built on. Paths then lead through their links to directories.
    const MergedTree* lower = nullptr;
  };

  explicit FileTree(Options options);

  // A directory takes the attributes and keeps its entries. Anything else replaces what was there.
  // The node stays where it is for as long as the tree lives.
  TreeNode& Add(std::string_view path, Attributes attributes);
  TreeNode& AddSymlink(std::string_view path, Attributes attributes, std::string_view target);
  void AddHardLink(std::string_view path, TreeNode& node);
  // Both act on the layers below, never on this one's own entries.
  void AddWhiteout(std::string_view path);
  void MakeOpaque(std::string_view directory);

  // The target of a hard link. Throws if there is none.
  TreeNode& FindLinkTarget(std::string_view path);

  const TreeNode& root() const { return nodes_.front(); }
  uint64_t entry_count() const { return entry_count_; }

 private:
  using Parts = std::vector<std::string>;

  // The parts of the path from the layer's root, with every link on the way followed.
  Parts Resolve(std::string_view path, bool follow_lower_link_at_end) const;
  TreeNode& MakeDirectories(std::span<const std::string> parts);
  // The entry that a non-directory at `path` goes in.
  TreeNode*& EntryFor(std::string_view path);
  TreeNode* NewWhiteout();
  void CountEntry();

  const Options options_;
  std::deque<TreeNode> nodes_;
  uint64_t entry_count_ = 0;
};

}  // namespace dsec

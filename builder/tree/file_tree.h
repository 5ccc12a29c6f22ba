// The in-memory tree of a layer that is being built.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "builder/tree/lower_tree.h"
#include "builder/tree/tree_node.h"

namespace dsec {

// Entries have the effect that they would have if they were unpacked in a chroot, in the order
// given. Errors do not name the entry, so the caller should.
class FileTree {
 public:
  struct Options {
    // The directory in which the source's root is placed.
    std::string prefix;
    // The layers that this one is built on, or null. Paths follow their links to directories, and
    // hard links may point at their files. `lower` must outlive the tree.
    LowerTree* lower = nullptr;
    // Whether a directory replaces a lower link at the same path, instead of following it. Set this
    // for a source that was made on those layers, where such a directory is deliberate.
    bool directories_replace_links = false;
  };

  explicit FileTree(Options options);

  // Adds an entry. An existing directory takes the new attributes and keeps its entries. Any other
  // existing entry is replaced. The returned node is valid for the life of the tree.
  TreeNode& Add(std::string_view path, Attributes attributes);
  // Adds a directory that has no attributes of its own, if it is missing.
  void AddImplied(std::string_view path);
  TreeNode& AddSymlink(std::string_view path, Attributes attributes, std::string_view target);
  void AddHardLink(std::string_view path, TreeNode& node);
  // These hide entries of the lower layers, but never this layer's own entries.
  void AddWhiteout(std::string_view path);
  void MakeOpaque(std::string_view directory);

  // Copies the lower layers' entry at `lower_path` to `path`. A directory is copied with all its
  // contents, and becomes opaque.
  TreeNode& AddFromBelow(std::string_view path, std::string_view lower_path);
  // Drops this layer's own entry, if it has one.
  void Remove(std::string_view path);

  // Returns this layer's own entry, or null. Links are not followed.
  TreeNode* FindOwn(std::string_view path);

  // The target of a hard link. Throws if there is none.
  TreeNode& FindLinkTarget(std::string_view path);

  // Call this after all entries have been added.
  const TreeNode& root();
  uint64_t entry_count() const { return entry_count_; }

 private:
  using Parts = std::vector<std::string>;

  // The parts of the path from the layer's root, with every link on the way followed.
  Parts Resolve(std::string_view path, bool follow_lower_link_at_end) const;
  // Returns this layer's entry, and whether the lower layers show at that path.
  std::pair<TreeNode*, bool> LookUp(std::span<const std::string> parts);
  // Whether there is no directory at `parts` for a whiteout to act in.
  bool IsNoPlaceForWhiteout(std::span<const std::string> parts);
  TreeNode& MakeDirectories(std::span<const std::string> parts);
  // Returns the slot for a non-directory at `path`, after creating its parents.
  TreeNode*& EntryFor(std::string_view path);
  TreeNode* NewWhiteout();
  void CountEntry();

  const Options options_;
  std::deque<TreeNode> nodes_;
  // The lower names of files that got a new hard link. root() links those that are still visible to
  // the copy in this layer.
  std::map<std::string, TreeNode*> linked_below_;
  uint64_t entry_count_ = 0;
};

}  // namespace dsec

// The filesystem behind driver=fuse, which needs neither EROFS nor overlayfs in the kernel.
#pragma once

#include <sys/statvfs.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "fs/layer/layer_device.h"

namespace dsec {

// An environment's merged tree, addressed by inode numbers. A number encodes a layer and an inode
// within that layer, so it means the same to every worker. Safe for concurrent use.
class ServedTree {
 public:
  static constexpr uint64_t kRoot = 1;

  struct Entry {
    std::string_view name;
    uint64_t inode = 0;
    uint32_t mode = 0;
  };
  using Listing = std::shared_ptr<const std::vector<Entry>>;

  // `layers` are bottom first. They are loaded when the tree is first used.
  explicit ServedTree(std::vector<std::shared_ptr<LayerDevice>> layers)
      : devices_(std::move(layers)) {}

  // All of the functions below throw if a layer cannot be loaded.
  struct stat Describe(uint64_t inode);
  std::optional<uint64_t> Find(uint64_t directory, std::string_view name);
  // The listing includes "." and "..".
  Listing List(uint64_t directory);
  std::string TargetOf(uint64_t link);
  Xattrs XattrsOf(uint64_t inode);
  // Works like lseek() with SEEK_DATA or SEEK_HOLE. Returns nothing where lseek() fails with ENXIO.
  std::optional<uint64_t> Seek(uint64_t file, uint64_t offset, bool to_data);
  struct statvfs DescribeAll();
  // Works like LayerDevice::Read(), with an offset in a file.
  void Read(uint64_t file, uint64_t offset, uint32_t size, LayerDevice::Reply reply);

 private:
  using Node = MergedTree::Node;

  struct Directory {
    Node node;
    uint64_t parent = kRoot;
  };

  const MergedTree& Tree();
  Node NodeOf(uint64_t inode);
  Directory DirectoryOf(uint64_t inode);
  uint64_t NumberOf(const Node& node, uint64_t parent);

  const std::vector<std::shared_ptr<LayerDevice>> devices_;

  std::mutex load_mutex_;
  std::optional<MergedTree> tree_;
  std::atomic<bool> loaded_ = false;

  std::mutex mutex_;  // Guards directories_ and listings_.
  std::unordered_map<uint64_t, Directory> directories_;
  std::list<std::pair<uint64_t, Listing>> listings_;  // Newest first.
};

}  // namespace dsec

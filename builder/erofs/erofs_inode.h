// Encodes the variable parts of an EROFS inode: xattrs, directory blocks and the data map.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {

// Encodes the node's xattrs, with overlayfs's own added. The result is empty if there are none.
std::string EncodeXattrs(const TreeNode& node);

// Encodes a directory's blocks, without padding the last one. The size of the result does not
// depend on the inode numbers that `number_of` returns.
std::string EncodeDirectory(const TreeNode& directory, const TreeNode& parent,
                            const std::function<uint64_t(const TreeNode&)>& number_of);

// EROFS maps a file to the data device in spans of equal size. EROFS calls them chunks, but they
// are unrelated to the chunks of a store.
struct SpanPlan {
  int bits = erofs::kBlockBits;
  std::vector<bool> has_data;  // A span without data takes no space on the device.
};

SpanPlan PlanSpans(const FileContent& content);

}  // namespace dsec

// The EROFS form of one node's parts.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "builder/tree/tree_node.h"
#include "layerstore/format/erofs_format.h"

namespace dsec {

// With overlayfs's marks added. Empty if there are none at all.
std::string EncodeXattrs(const TreeNode& node);

// A directory's blocks, the last one cut to what it uses. The size does not depend on the numbers.
std::string EncodeDirectory(const TreeNode& directory, const TreeNode& parent,
                            const std::function<uint64_t(const TreeNode&)>& number_of);

// EROFS maps a file to the device in equal spans. Its own word for them is chunks, but they have
// nothing to do with ours.
struct SpanPlan {
  int bits = erofs::kBlockBits;
  std::vector<bool> has_data;  // A span without any takes no room on the device.
};

SpanPlan PlanSpans(const FileContent& content);

}  // namespace dsec

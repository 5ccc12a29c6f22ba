// A node of the tree of a layer that is being built.
#pragma once

#include <map>
#include <string>

#include "builder/tree/file_content.h"
#include "layerstore/format/attributes.h"

namespace dsec {

// One inode. Hard links are several entries that point at one node.
struct TreeNode {
  Attributes attributes;  // Xattrs are in their stored form, without overlayfs's marks.
  bool implied = false;  // A directory that takes its attributes from a lower layer, if one has it.
  bool opaque = false;   // A directory that hides the entries of lower layers.
  FileContent content;
  std::string link_target;
  std::map<std::string, TreeNode*, std::less<>> entries;
};

}  // namespace dsec

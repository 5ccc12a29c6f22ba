#pragma once

#include <map>
#include <string>

#include "builder/tree/file_content.h"
#include "layerstore/format/attributes.h"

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

}  // namespace dsec

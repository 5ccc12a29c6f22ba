// All that a program can see of a tree, in a form that compares and prints well.
#pragma once

#include <map>
#include <string>

#include "base/fd.h"

namespace dsec {

// For each path, "." being the root, its properties by name: "mode", "owner", "time", "device",
// "target", "size", "links", "inode" (the first path that shares it), "xattr NAME", and a hash as
// "bytes at OFFSET" for each stretch of 64 KiB that is not all zeros.
using TreeSnapshot = std::map<std::string, std::map<std::string, std::string>>;

// Follows no link. Skips reading only what SEEK_DATA calls a hole.
TreeSnapshot SnapshotTree(const Path& root);

// Drops a property from every path, where it cannot be the same: overlayfs's "links", for one.
TreeSnapshot Without(TreeSnapshot snapshot, const std::string& property);

// Empty if they are equal, and else a line for each of the first differences. Use as:
//   EXPECT_EQ(Difference(SnapshotTree(source), SnapshotTree(mounted)), "");
std::string Difference(const TreeSnapshot& expected, const TreeSnapshot& actual);

}  // namespace dsec

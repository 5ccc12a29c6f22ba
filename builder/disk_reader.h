// Reads the entries of a tree on disk into a layer. It walks by descriptor and in order of names,
// which libarchive's disk reader does not: packs then follow the layer's own order, and a link
// swapped in meanwhile leads nowhere.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>

#include "builder/sources.h"

namespace dsec {

struct DiskEntry {
  int parent = -1;
  std::string name;
  std::string path;  // In the source. "." for its root.
  struct stat status{};
  Xattrs xattrs;

  bool IsDirectory() const { return S_ISDIR(status.st_mode); }
};

// Errors name the entry.
class DiskReader {
 public:
  DiskReader(const Path& directory, const SourceSink& sink);

  DiskEntry Root() const;
  // Leaves out those that are excluded.
  void ForEachChild(const DiskEntry& directory, const std::function<void(DiskEntry)>& visit) const;

  // Adds the entry, without a directory's children. A file's bytes are read unless `content` is
  // given, or another link to it has been added.
  TreeNode& Add(const DiskEntry& entry, const FileContent* content = nullptr);

 private:
  TreeNode& AddNode(const DiskEntry& entry);
  void ReadContent(const DiskEntry& entry, FileContent& content);

  const SourceSink& sink_;
  const Fd root_;
  std::map<std::pair<dev_t, ino_t>, TreeNode*> linked_;
  std::string buffer_;
};

// Throws if `file` is not as it was at `before`.
void CheckUnchanged(int file, const struct stat& before);

}  // namespace dsec

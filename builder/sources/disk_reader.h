// Reads the entries of a tree on disk into a layer. It walks by descriptor and in order of names,
// which libarchive's disk reader does not: packs then follow the layer's own order, and a link
// swapped in meanwhile leads nowhere.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>

#include "builder/sources/entry_reader.h"

namespace dsec {

class DiskReader : public EntryReader {
 public:
  DiskReader(const Path& directory, const SourceSink& sink);

  SourceEntry Root() const override;
  void ForEachChild(const SourceEntry& directory,
                    const std::function<void(SourceEntry)>& visit) const override;
  bool SeesTrustedXattrs() const override;
  TreeNode& Add(const SourceEntry& entry, const FileContent* content) override;

 private:
  TreeNode& AddNode(const SourceEntry& entry);
  void ReadContent(const SourceEntry& entry, FileContent& content);

  const SourceSink& sink_;
  const Fd root_;
  std::map<std::pair<dev_t, ino_t>, TreeNode*> linked_;
  std::string buffer_;
};

// Throws if `file` is not as it was at `before`.
void CheckUnchanged(int file, const struct stat& before);

}  // namespace dsec

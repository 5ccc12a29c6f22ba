// Reads the entries of a directory tree on disk into a layer.
//
// Unlike libarchive's disk reader, this walks by descriptor and in name order. Packs therefore
// follow the layer's own order, and a link that replaces an entry during the walk is not followed.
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

// Throws if `file` has changed since `before` was taken.
void CheckUnchanged(int file, const struct stat& before);

}  // namespace dsec

// A source that can be walked from its root, in order of names.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>

#include "builder/sources/sources.h"

namespace dsec {

struct SourceEntry {
  int parent = -1;  // Its directory, if it is on disk.
  std::string name;
  std::string path;  // In the source. "." for its root.
  struct stat status{};
  Xattrs xattrs;

  bool IsDirectory() const { return S_ISDIR(status.st_mode); }
};

// Errors name the entry.
class EntryReader {
 public:
  virtual ~EntryReader() = default;

  virtual SourceEntry Root() const = 0;
  // Leaves out those that are excluded.
  virtual void ForEachChild(const SourceEntry& directory,
                            const std::function<void(SourceEntry)>& visit) const = 0;
  // Whether `trusted.` xattrs show. Without the privilege, those on a disk just seem absent.
  virtual bool SeesTrustedXattrs() const = 0;

  // Adds the entry, without a directory's children. A file's bytes are read unless `content` is
  // given, or another link to it has been added.
  virtual TreeNode& Add(const SourceEntry& entry, const FileContent* content) = 0;
};

}  // namespace dsec

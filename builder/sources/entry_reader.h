// The interface to a source that can be walked from its root, in name order.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>

#include "builder/sources/sources.h"

namespace dsec {

struct SourceEntry {
  int parent = -1;  // A descriptor of the parent directory, if the source is on disk.
  std::string name;
  std::string path;  // Relative to the source's root, which is ".".
  struct stat status{};
  Xattrs xattrs;

  bool IsDirectory() const { return S_ISDIR(status.st_mode); }
};

// Errors name the entry.
class EntryReader {
 public:
  virtual ~EntryReader() = default;

  virtual SourceEntry Root() const = 0;
  // Visits the children that are not excluded.
  virtual void ForEachChild(const SourceEntry& directory,
                            const std::function<void(SourceEntry)>& visit) const = 0;
  // Whether `trusted.` xattrs are visible. On disk, they seem absent to an unprivileged process.
  virtual bool SeesTrustedXattrs() const = 0;

  // Adds the entry to the layer, without a directory's children. A file's bytes are read unless
  // `content` is given or another hard link to the file has been added.
  virtual TreeNode& Add(const SourceEntry& entry, const FileContent* content) = 0;
};

}  // namespace dsec

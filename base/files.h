// Whole files and directories.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace dsec {

std::string ReadFile(const Path& path, size_t limit = SIZE_MAX);
std::optional<std::string> ReadFileIfExists(const Path& path, size_t limit = SIZE_MAX);

// Writes in place: for files that nobody reads meanwhile, and for /proc and /sys.
void WriteFile(const Path& path, std::string_view data, mode_t mode = 0666);

// Readers see the old content or the new, never a part. It is not synced, so after a power cut
// the content may be anything: use it for files that their readers check.
void ReplaceFile(const Path& path, std::string_view data, mode_t mode = 0666);

// Makes `path` and its missing parents. `mode` applies to `path` alone.
void MakeDirectories(const Path& path, mode_t mode = 0777);

// The names in a directory, sorted as bytes, without "." and "..".
std::vector<std::string> ListDirectory(int directory, std::string_view what);
std::vector<std::string> ListDirectory(const Path& path);

// Removes a tree of any depth, if it exists. Follows no link and enters no mount.
void RemoveTree(const Path& path);
// Leaves `path` itself, which may be a mount point or a link.
void EmptyDirectory(const Path& path);

// The extended attributes of `path` itself, also when it is a link.
using Xattrs = std::map<std::string, std::string>;
Xattrs ReadXattrs(const Path& path);

// `bytes` random bytes, in hexadecimal.
std::string RandomHex(size_t bytes);

// A new private directory, removed with all that is in it.
class TemporaryDirectory {
 public:
  // `parent` defaults to $TMPDIR, or to /var/tmp, which unlike /tmp is on a disk everywhere.
  explicit TemporaryDirectory(const Path& parent = {});
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// A whole file, mapped read-only. The file must not shrink meanwhile.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace dsec

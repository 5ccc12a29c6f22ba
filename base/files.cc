#include "base/files.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

// Calls `get` twice, as the xattr system calls require: first for the size, then for the bytes.
template <typename Get>
std::string ReadSized(const Path& path, const Get& get) {
  const ssize_t size = get(nullptr, 0);
  if (size == 0 || (size < 0 && errno == ENOTSUP)) return {};
  std::string bytes(Check(size, "cannot read the xattrs of {}", path.native()), '\0');
  bytes.resize(
      Check(get(bytes.data(), bytes.size()), "cannot read the xattrs of {}", path.native()));
  return bytes;
}

// Removes a file or an empty directory. Returns false for a directory that has entries. A mount
// point fails with EBUSY, which keeps RemoveTree out of mounts.
bool RemoveLeaf(int directory, const std::string& name, const Path& tree) {
  if (unlinkat(directory, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR) {
    if (unlinkat(directory, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT) return true;
    if (errno == ENOTEMPTY || errno == EEXIST) return false;
  }
  FailErrno("cannot remove {} in {}", name, tree.native());
}

}  // namespace

std::string ReadFile(const Path& path, size_t limit) {
  return ReadToEnd(Open(path, O_RDONLY).get(), path.native(), limit);
}

std::optional<std::string> ReadFileIfExists(const Path& path, size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  return ReadToEnd(Check(file.get(), "cannot open {}", path.native()), path.native(), limit);
}

void WriteFile(const Path& path, std::string_view data, mode_t mode) {
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_TRUNC, mode).get(), data, path.native());
}

void ReplaceFile(const Path& path, std::string_view data, mode_t mode) {
  const Path temporary = path.parent_path() / (".tmp-" + RandomHex(8));
  Cleanup remove([&] { unlink(temporary.c_str()); });
  WriteAll(Open(temporary, O_WRONLY | O_CREAT | O_EXCL, mode).get(), data, path.native());
  Check(rename(temporary.c_str(), path.c_str()), "cannot replace {}", path.native());
  remove.Cancel();
}

void MakeDirectories(const Path& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && path.has_relative_path() && path.has_parent_path()) {
    MakeDirectories(path.parent_path());
    if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
  }
  FailErrno("cannot make the directory {}", path.native());
}

std::vector<std::string> ListDirectory(int directory, std::string_view what) {
  Fd own(Check(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "cannot list {}", what));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(own.get()), closedir);
  if (!stream) FailErrno("cannot list {}", what);
  own.Release();
  std::vector<std::string> names;
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) FailErrno("cannot list {}", what);
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> ListDirectory(const Path& path) {
  return ListDirectory(Open(path, O_PATH | O_DIRECTORY).get(), path.native());
}

void RemoveTree(const Path& path) {
  if (RemoveLeaf(AT_FDCWD, path, path)) return;
  // A sandbox can nest directories without limit, so this loop neither recurses nor keeps a
  // descriptor for each level. It moves every subdirectory to the top of the tree and empties it
  // there.
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  const Fd top = Open(path, kFlags);
  std::vector<std::string> pending = ListDirectory(top.get(), path.native());
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (RemoveLeaf(top.get(), name, path)) continue;
    const Fd directory = OpenAt(top.get(), name, kFlags);
    for (const std::string& child : ListDirectory(directory.get(), path.native())) {
      if (RemoveLeaf(directory.get(), child, path)) continue;
      pending.push_back(RandomHex(8));
      Check(renameat(directory.get(), child.c_str(), top.get(), pending.back().c_str()),
            "cannot remove {} in {}", child, path.native());
    }
    RemoveLeaf(top.get(), name, path);
  }
  if (!RemoveLeaf(AT_FDCWD, path, path))
    Fail("cannot remove {}: files were added to it during the removal", path.native());
}

void EmptyDirectory(const Path& path) {
  for (const std::string& name : ListDirectory(path)) RemoveTree(path / name);
}

Xattrs ReadXattrs(const Path& path) {
  const std::string names =
      ReadSized(path, [&](char* out, size_t size) { return llistxattr(path.c_str(), out, size); });
  Xattrs xattrs;
  for (const std::string_view listed : Split(names, '\0')) {
    if (listed.empty()) continue;
    const std::string name(listed);
    xattrs[name] = ReadSized(path, [&](char* out, size_t size) {
      return lgetxattr(path.c_str(), name.c_str(), out, size);
    });
  }
  return xattrs;
}

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  Check(getentropy(random.data(), bytes), "cannot get random bytes");
  return ToHex(random);
}

TemporaryDirectory::TemporaryDirectory(const Path& parent) {
  const char* variable = std::getenv("TMPDIR");
  const Path usual = variable != nullptr && *variable != '\0' ? variable : "/var/tmp";
  path_ = std::filesystem::absolute(parent.empty() ? usual : parent) / ("dsec-" + RandomHex(6));
  Check(mkdir(path_.c_str(), 0700), "cannot make the directory {}", path_.native());
}

TemporaryDirectory::~TemporaryDirectory() {
  BestEffort([this] { RemoveTree(path_); });
}

MappedFile::MappedFile(const Path& path) {
  const Fd file = Open(path, O_RDONLY);
  const size_t size =
      Check(lseek(file.get(), 0, SEEK_END), "cannot get the size of {}", path.native());
  if (size == 0) return;
  const void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) FailErrno("cannot map {}", path.native());
  bytes_ = {static_cast<const char*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace dsec

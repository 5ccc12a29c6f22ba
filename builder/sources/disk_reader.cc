#include "builder/sources/disk_reader.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"

namespace dsec {
namespace {

constexpr size_t kFileReadSize = 256 * kKiB;

[[noreturn]] void FailChanged() {
  Fail("it changed while it was read; stop the program that writes it, and build again");
}

SourceEntry Examine(int parent, std::string name, std::string path) {
  SourceEntry entry{parent, std::move(name), std::move(path)};
  ForEntry(entry.path, [&] {
    Check(fstatat(parent, entry.name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW),
          "cannot examine the file");
  });
  return entry;
}

bool IsDirectoryAt(int parent, const std::string& name) {
  struct stat status{};
  return fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISDIR(status.st_mode);
}

SourceEntry WithXattrs(SourceEntry entry) {
  ForEntry(entry.path, [&] { entry.xattrs = ReadXattrs(PathOfFd(entry.parent) / entry.name); });
  return entry;
}

Fd OpenUnchanged(const SourceEntry& entry) {
  return ForEntry(entry.path, [&] {
    Fd file = OpenAt(entry.parent, entry.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    CheckUnchanged(file.get(), entry.status);
    return file;
  });
}

}  // namespace

void CheckUnchanged(int file, const struct stat& before) {
  const auto state = [](const struct stat& s) {
    return std::tie(s.st_dev, s.st_ino, s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec,
                    s.st_ctim.tv_sec, s.st_ctim.tv_nsec);
  };
  struct stat now{};
  Check(fstat(file, &now), "cannot examine the file");
  if (state(before) != state(now)) FailChanged();
}

DiskReader::DiskReader(const Path& directory, const SourceSink& sink)
    : sink_(sink), root_(Open(directory, O_PATH | O_DIRECTORY)), buffer_(kFileReadSize, '\0') {}

SourceEntry DiskReader::Root() const { return WithXattrs(Examine(root_.get(), ".", ".")); }

void DiskReader::ForEachChild(const SourceEntry& directory,
                              const std::function<void(SourceEntry)>& visit) const {
  const Fd file = OpenUnchanged(directory);
  const std::string prefix = directory.path == "." ? "" : directory.path + "/";
  for (const std::string& name : ListDirectory(file.get(), directory.path)) {
    sink_.tick();
    // Check exclusions before examining the entry, since excluded files may appear and vanish while
    // we read.
    if (!sink_.rules.exclude.empty() &&
        sink_.rules.exclude.Cover(prefix + name, IsDirectoryAt(file.get(), name)))
      continue;
    visit(WithXattrs(Examine(file.get(), name, prefix + name)));
  }
}

// Without the privilege, reading a `trusted.` xattr finds nothing, but changing one is refused, so
// the probe is a change. Checking our capabilities would not work, because those held in a user
// namespace do not count.
bool DiskReader::SeesTrustedXattrs() const {
  const Fd file(Check(memfd_create("probe", MFD_CLOEXEC), "cannot make a file in memory"));
  return fremovexattr(file.get(), "trusted.probe") == 0 || errno != EPERM;
}

TreeNode& DiskReader::Add(const SourceEntry& entry, const FileContent* content) {
  const struct stat& status = entry.status;
  TreeNode* unshared = nullptr;
  TreeNode*& node = status.st_nlink > 1 && !entry.IsDirectory()
                        ? linked_[{status.st_dev, status.st_ino}]
                        : unshared;
  if (node != nullptr) {
    ForEntry(entry.path, [&] { sink_.tree.AddHardLink(entry.path, *node); });
    return *node;
  }
  node = ForEntry(entry.path, [&] { return &AddNode(entry); });
  if (content != nullptr) {
    node->content = *content;
  } else if (S_ISREG(status.st_mode) && status.st_size > 0) {
    ReadContent(entry, node->content);
  }
  return *node;
}

TreeNode& DiskReader::AddNode(const SourceEntry& entry) {
  const struct stat& status = entry.status;
  CheckFileSize(status.st_size);
  Attributes attributes =
      sink_.rules.Applied({.mode = status.st_mode,
                           .uid = status.st_uid,
                           .gid = status.st_gid,
                           .device_major = major(status.st_rdev),
                           .device_minor = minor(status.st_rdev),
                           .mtime_nanoseconds = static_cast<uint32_t>(status.st_mtim.tv_nsec),
                           .mtime = status.st_mtim.tv_sec,
                           .xattrs = entry.xattrs});
  if (!attributes.IsSymlink()) return sink_.tree.Add(entry.path, std::move(attributes));
  const size_t size =
      Check(readlinkat(entry.parent, entry.name.c_str(), buffer_.data(), buffer_.size()),
            "cannot read the link");
  return sink_.tree.AddSymlink(entry.path, std::move(attributes), {buffer_.data(), size});
}

void DiskReader::ReadContent(const SourceEntry& entry, FileContent& content) {
  const Fd file = OpenUnchanged(entry);
  const uint64_t size = entry.status.st_size;
  const bool may_have_holes = static_cast<uint64_t>(entry.status.st_blocks) * 512 < size;
  sink_.content.BeginFile(content);
  for (uint64_t position = 0; position < size; sink_.tick()) {
    // Seeking past holes only saves time. What is stored as a hole is decided by the content alone.
    if (may_have_holes) {
      const off_t data = lseek(file.get(), static_cast<off_t>(position), SEEK_DATA);
      const uint64_t next =
          data >= 0 ? std::min<uint64_t>(data, size) : (errno == ENXIO ? size : position);
      sink_.content.WriteZeros(next - position);
      position = next;
    }
    const std::span piece(buffer_.data(), std::min<uint64_t>(buffer_.size(), size - position));
    ForEntry(entry.path, [&] {
      if (ReadUpToAt(file.get(), piece, position, "the file") != piece.size()) FailChanged();
    });
    sink_.content.Write({piece.data(), piece.size()});
    position += piece.size();
  }
  sink_.content.EndFile();
  ForEntry(entry.path, [&] { CheckUnchanged(file.get(), entry.status); });
}

}  // namespace dsec

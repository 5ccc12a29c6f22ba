// This walks by descriptor and in order of names, which libarchive's disk reader does not: packs
// then follow the layer's own order, and a link swapped in meanwhile leads nowhere.

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "builder/sources.h"

namespace dsec {
namespace {

constexpr size_t kReadSize = 256 * kKiB;

[[noreturn]] void FailChanged() {
  Fail("it changed while it was read; stop what writes it, and build again");
}

bool Unchanged(const struct stat& a, const struct stat& b) {
  const auto state = [](const struct stat& s) {
    return std::tie(s.st_dev, s.st_ino, s.st_size, s.st_mtim.tv_sec, s.st_mtim.tv_nsec,
                    s.st_ctim.tv_sec, s.st_ctim.tv_nsec);
  };
  return state(a) == state(b);
}

class DirectorySource {
 public:
  explicit DirectorySource(const SourceSink& sink) : sink_(sink) {}

  void Visit(int parent, const std::string& name, const std::string& path) {
    sink_.tick();
    struct stat status{};
    TreeNode* node = ForEntry(path, [&] {
      Check(fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "cannot examine it");
      return AddEntry(parent, name, path, status);
    });
    if (node == nullptr || (!S_ISDIR(status.st_mode) && status.st_size == 0)) return;
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) return;

    const Fd file = ForEntry(path, [&] {
      Fd opened = OpenAt(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
      CheckUnchanged(opened, status);
      return opened;
    });
    if (S_ISREG(status.st_mode)) {
      ReadContent(file, path, status, node->content);
      return;
    }
    for (const std::string& child : ListDirectory(file.get(), path)) {
      Visit(file.get(), child, path == "." ? child : fmt::format("{}/{}", path, child));
    }
  }

 private:
  static void CheckUnchanged(const Fd& file, const struct stat& before) {
    struct stat now{};
    Check(fstat(file.get(), &now), "cannot examine it");
    if (!Unchanged(before, now)) FailChanged();
  }

  // Returns the node, unless the entry is one more link to a file that was read before.
  TreeNode* AddEntry(int parent, const std::string& name, const std::string& path,
                     const struct stat& status) {
    TreeNode* unshared = nullptr;
    TreeNode*& node = status.st_nlink > 1 && !S_ISDIR(status.st_mode)
                          ? linked_[{status.st_dev, status.st_ino}]
                          : unshared;
    if (node != nullptr) {
      sink_.tree.AddHardLink(path, *node);
      return nullptr;
    }
    CheckFileSize(status.st_size);
    Attributes attributes{.mode = status.st_mode,
                          .uid = status.st_uid,
                          .gid = status.st_gid,
                          .device_major = major(status.st_rdev),
                          .device_minor = minor(status.st_rdev),
                          .mtime_nanoseconds = static_cast<uint32_t>(status.st_mtim.tv_nsec),
                          .mtime = status.st_mtim.tv_sec,
                          .xattrs = ReadXattrs(PathOfFd(parent) / name)};
    if (S_ISLNK(status.st_mode)) {
      const size_t size = Check(readlinkat(parent, name.c_str(), buffer_.data(), buffer_.size()),
                                "cannot read the link");
      node = &sink_.tree.AddSymlink(path, std::move(attributes), {buffer_.data(), size});
    } else {
      node = &sink_.tree.Add(path, std::move(attributes));
    }
    return node;
  }

  void ReadContent(const Fd& file, const std::string& path, const struct stat& status,
                   FileContent& content) {
    const uint64_t size = status.st_size;
    const bool may_have_holes = static_cast<uint64_t>(status.st_blocks) * 512 < size;
    sink_.content.BeginFile(content);
    for (uint64_t position = 0; position < size; sink_.tick()) {
      // This only saves time: what counts as a hole is decided by content.
      if (may_have_holes) {
        const off_t data = lseek(file.get(), static_cast<off_t>(position), SEEK_DATA);
        const uint64_t next =
            data >= 0 ? std::min<uint64_t>(data, size) : (errno == ENXIO ? size : position);
        sink_.content.WriteZeros(next - position);
        position = next;
      }
      const std::span piece(buffer_.data(), std::min<uint64_t>(buffer_.size(), size - position));
      ForEntry(path, [&] {
        if (ReadUpToAt(file.get(), piece, position, "it") != piece.size()) FailChanged();
      });
      sink_.content.Write({piece.data(), piece.size()});
      position += piece.size();
    }
    sink_.content.EndFile();
    ForEntry(path, [&] { CheckUnchanged(file, status); });
  }

  const SourceSink& sink_;
  std::map<std::pair<dev_t, ino_t>, TreeNode*> linked_;
  std::string buffer_ = std::string(kReadSize, '\0');
};

}  // namespace

void ReadDirectory(const Path& directory, const SourceSink& sink) {
  DirectorySource(sink).Visit(Open(directory, O_PATH | O_DIRECTORY).get(), ".", ".");
}

}  // namespace dsec

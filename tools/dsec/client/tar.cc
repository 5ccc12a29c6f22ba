#include "tools/dsec/client/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/notice.h"
#include "tools/common/interrupt.h"

namespace dsec {
namespace {

constexpr size_t kBlockBytes = 64 * kKiB;

// A libarchive handle, whose callbacks may throw.
class Archive {
 public:
  explicit Archive(archive* handle) : handle_(handle, archive_free) {}
  archive* get() const { return handle_.get(); }

  // For a callback: returns the result of `action`, or -1 and keeps its error.
  template <typename Action>
  la_ssize_t Guard(const Action& action) {
    try {
      return error_ ? -1 : static_cast<la_ssize_t>(action());
    } catch (...) {
      error_ = std::current_exception();
      return -1;
    }
  }

  // Returns false at the end. Warnings are about names in another encoding, whose bytes are kept.
  bool Check(la_ssize_t result) const {
    if (error_) std::rethrow_exception(error_);
    if (result >= 0 || result == ARCHIVE_WARN) return result != ARCHIVE_EOF;
    const char* reason = archive_error_string(get());
    Fail("the tar is unusable: {}", reason != nullptr ? reason : "it is damaged");
  }

 private:
  std::exception_ptr error_;
  std::unique_ptr<archive, int (*)(archive*)> handle_;
};

class Packer {
 public:
  explicit Packer(const http::PartWriter& write) : write_(write) {
    // This form takes any bytes as a name, at any length.
    archive_write_set_format_gnutar(tar_.get());
    archive_write_set_bytes_per_block(tar_.get(), kBlockBytes);
    archive_write_set_bytes_in_last_block(tar_.get(), 1);
    tar_.Check(archive_write_open(tar_.get(), this, nullptr, Write, nullptr));
  }
  // Freeing the handle would otherwise finish a tar that we gave up on, as if it were whole.
  ~Packer() { archive_write_fail(tar_.get()); }

  void AddContents(const Path& directory, const Path& prefix) {
    for (const std::string& name : ListDirectory(directory)) Add(directory / name, prefix / name);
  }
  void Finish() { tar_.Check(archive_write_close(tar_.get())); }

 private:
  static la_ssize_t Write(archive* /*handle*/, void* self, const void* bytes, size_t size) {
    auto& packer = *static_cast<Packer*>(self);
    return packer.tar_.Guard([&] {
      packer.write_({static_cast<const char*>(bytes), size});
      return size;
    });
  }

  void Add(const Path& path, const Path& name) {
    struct stat status{};
    Check(lstat(path.c_str(), &status), "cannot examine {}", path.native());
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) {
      Warn(fmt::format("left out {}, which is a special file", path.native()));
      return;
    }
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), status.st_mode);
    archive_entry_set_mtime(entry.get(), std::max<time_t>(status.st_mtime, 0), 0);
    if (S_ISLNK(status.st_mode))
      archive_entry_copy_symlink(entry.get(), read_symlink(path).c_str());
    bool has_data = S_ISREG(status.st_mode);
    if (has_data && status.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace({status.st_dev, status.st_ino}, name);
      has_data = is_new;
      if (!is_new) archive_entry_copy_hardlink(entry.get(), first->second.c_str());
    }
    archive_entry_set_size(entry.get(), has_data ? status.st_size : 0);
    tar_.Check(archive_write_header(tar_.get(), entry.get()));
    if (has_data) AddData(path, status.st_size);
    if (S_ISDIR(status.st_mode)) AddContents(path, name);
  }

  void AddData(const Path& path, uint64_t size) {
    const Fd file = Open(path, O_RDONLY | O_NOFOLLOW);
    while (size > 0) {
      const size_t count = ReadUpTo(
          file.get(), {block_.data(), std::min<uint64_t>(size, block_.size())}, path.native());
      if (count == 0) Fail("{} shrank while it was read; copy it again", path.native());
      tar_.Check(archive_write_data(tar_.get(), block_.data(), count));
      size -= count;
    }
  }

  const http::PartWriter& write_;
  Archive tar_{archive_write_new()};
  std::map<std::pair<dev_t, ino_t>, Path> linked_;
  std::string block_ = std::string(kBlockBytes, '\0');
};

class Unpacker {
 public:
  Unpacker(http::Response& response, Destination& destination)
      : response_(response), destination_(destination) {
    archive_read_support_format_tar(tar_.get());
    tar_.Check(archive_read_open(tar_.get(), this, nullptr, Read, nullptr));
  }

  void Run() {
    archive_entry* entry = nullptr;
    while (tar_.Check(archive_read_next_header(tar_.get(), &entry))) {
      const char* name = archive_entry_pathname(entry);
      const std::string path = name != nullptr ? name : "";
      try {
        if (!Add(path, entry)) {
          Warn(fmt::format("left out {}, which is a special file or a link that leads out", path));
        }
      } catch (const Error& error) {
        throw error.Within(path.substr(0, 200));
      }
    }
    // Only the response's own end shows that the transfer went well.
    while (response_.Read(block_) > 0) CheckInterrupt();
  }

 private:
  static la_ssize_t Read(archive* /*handle*/, void* self, const void** bytes) {
    auto& unpacker = *static_cast<Unpacker*>(self);
    *bytes = unpacker.block_.data();
    return unpacker.tar_.Guard([&] {
      CheckInterrupt();
      return unpacker.response_.Read(unpacker.block_);
    });
  }

  bool Add(const std::string& path, archive_entry* entry) {
    if (const char* target = archive_entry_hardlink(entry)) {
      return destination_.AddHardLink(path, target);
    }
    const mode_t mode = archive_entry_mode(entry);
    if (S_ISLNK(mode)) {
      const char* target = archive_entry_symlink(entry);
      return target != nullptr && destination_.AddSymlink(path, target);
    }
    if (S_ISDIR(mode)) destination_.AddDirectory(path, mode);
    if (S_ISREG(mode)) destination_.AddFile(path, mode, [&](int file) { Fill(file, entry); });
    return S_ISDIR(mode) || S_ISREG(mode);
  }

  // Holes stay holes, so a small tar cannot fill the disk.
  void Fill(int file, archive_entry* entry) {
    const void* bytes = nullptr;
    size_t count = 0;
    la_int64_t offset = 0;
    while (tar_.Check(archive_read_data_block(tar_.get(), &bytes, &count, &offset))) {
      Check(lseek(file, offset, SEEK_SET), "cannot write it");
      WriteAll(file, {static_cast<const char*>(bytes), count}, "it");
    }
    Check(ftruncate(file, archive_entry_size(entry)), "cannot write it");
    const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = archive_entry_mtime(entry)}};
    futimens(file, times);
  }

  http::Response& response_;
  Destination& destination_;
  std::string block_ = std::string(kBlockBytes, '\0');
  Archive tar_{archive_read_new()};
};

}  // namespace

void PackTar(const Path& directory, const http::PartWriter& write) {
  Packer packer(write);
  packer.AddContents(directory, {});
  packer.Finish();
}

void UnpackTar(http::Response& tar, Destination& destination) { Unpacker(tar, destination).Run(); }

}  // namespace dsec

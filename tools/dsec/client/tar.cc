#include "tools/dsec/client/tar.h"

#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/archive/archive_input.h"
#include "base/archive/pack_directory.h"
#include "base/error.h"
#include "base/notice.h"
#include "base/units.h"
#include "tools/common/interrupt.h"

namespace dsec {
namespace {

void FailUnusableTar(const Archive::Problem& problem) {
  if (!problem.is_warning) Fail("the tar is unusable: {}", problem.reason);
}

// Holes stay holes, so that a small tar cannot fill the disk.
void UnpackFileData(ArchiveInput& tar, archive_entry* entry, int file) {
  while (const auto block = tar.NextBlock()) {
    Check(lseek(file, static_cast<off_t>(block->offset), SEEK_SET), "cannot write the file");
    WriteAll(file, block->bytes, "the file");
  }
  Check(ftruncate(file, archive_entry_size(entry)), "cannot write the file");
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = archive_entry_mtime(entry)}};
  futimens(file, times);
}

// Returns false if the entry was left out.
bool UnpackEntry(ArchiveInput& tar, archive_entry* entry, const std::string& path,
                 Destination& destination) {
  if (const char* target = archive_entry_hardlink(entry)) {
    return destination.AddHardLink(path, target);
  }
  const mode_t mode = archive_entry_mode(entry);
  if (S_ISLNK(mode)) {
    const char* target = archive_entry_symlink(entry);
    return target != nullptr && destination.AddSymlink(path, target);
  }
  if (S_ISDIR(mode)) destination.AddDirectory(path, mode);
  if (S_ISREG(mode)) {
    destination.AddFile(path, mode, [&](int file) { UnpackFileData(tar, entry, file); });
  }
  return S_ISDIR(mode) || S_ISREG(mode);
}

}  // namespace

void PackTar(const Path& directory, const http::PartWriter& write) {
  const auto filter = [&](archive_entry* entry) {
    const mode_t mode = archive_entry_mode(entry);
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
      Warn(fmt::format("left out {}, which is a special file",
                       (directory / archive_entry_pathname(entry)).native()));
      return false;
    }
    // This machine's users mean nothing in a sandbox.
    archive_entry_set_uid(entry, 0);
    archive_entry_set_gid(entry, 0);
    archive_entry_set_mtime(entry, std::max<time_t>(archive_entry_mtime(entry), 0), 0);
    return true;
  };
  PackDirectory(directory, {.enter_mounts = true, .refuse_shrinking_files = true, .filter = filter},
                write);
}

void UnpackTar(http::Response& response, Destination& destination) {
  std::string buffer(64 * kKiB, '\0');
  const ByteStream body = [&] {
    CheckInterrupt();
    return std::string_view(buffer.data(), response.Read(buffer));
  };
  ArchiveInput tar(body, ArchiveInput::PlainTar, FailUnusableTar);
  while (archive_entry* entry = tar.NextEntry()) {
    const char* name = archive_entry_pathname(entry);
    const std::string path = name != nullptr ? name : "";
    try {
      if (!UnpackEntry(tar, entry, path, destination)) {
        Warn(fmt::format("left out {}, which is a special file or a link that leads out", path));
      }
    } catch (const Error& error) {
      throw error.Within(path.substr(0, 200));
    }
  }
  // Read the rest, because only a complete response shows that the transfer succeeded.
  while (!body().empty()) {
  }
}

}  // namespace dsec

#include <archive.h>
#include <archive_entry.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/archive/archive_input.h"
#include "base/archive/pack_directory.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "launcher/agent/replace_file.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

void FailMalformedTar(const Archive::Problem& problem) {
  if (!problem.is_warning) Fail(ErrorKind::kUsage, "the tar is malformed: {}", problem.reason);
}

void ChangeDirectory(const Path& path) {
  Check(fchdir(OpenInside(path, O_RDONLY | O_DIRECTORY).get()), "cannot enter {}", path.native());
}

ByteStream StandardInput() {
  return [buffer = std::string(64 * kKiB, '\0')]() mutable {
    const ssize_t size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer.data(), buffer.size()));
    return std::string_view(buffer.data(), Check(size, "cannot read the tar"));
  };
}

// Drops leading slashes, so that even "/etc/x" is unpacked below the directory.
const char* MakeRelative(const char* name) {
  while (name != nullptr && *name == '/') ++name;
  return name != nullptr && *name != '\0' ? name : ".";
}

// libarchive does not write regular files for us, because it would leave a file that is cut short
// in place of the old one.
void ReceiveRegularFile(const Archive& tar, archive_entry* entry, const Path& path) {
  if (std::ranges::count(path, Path("..")) != 0) Fail("the path has '..'");
  // As in tar, the setuid and setgid bits are kept only if the file gets the owner in the entry.
  mode_t mode = archive_entry_perm(entry) & 07777;
  if (archive_entry_uid(entry) != static_cast<uid_t>(setfsuid(-1))) mode &= ~S_ISUID;
  if (archive_entry_gid(entry) != static_cast<gid_t>(setfsgid(-1))) mode &= ~S_ISGID;
  const timespec modified{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  ReplaceWholeFile({path, /*follows_link=*/false, mode, modified}, [&](int file) {
    tar.ReadData([&](std::string_view bytes) { WriteAll(file, bytes, path.native()); });
  });
}

void SendTar(const Path& path, const PackOptions& options) {
  ChangeDirectory(path);
  PackDirectory(".", options,
                [](std::string_view bytes) { WriteAll(STDOUT_FILENO, bytes, "the tar"); });
}

}  // namespace

void SendDirectory(const Path& path) { SendTar(path, {}); }

void SendLayer(const Path& path) { SendTar(path, {.keep_all_metadata = true}); }

void ReceiveDirectory(const Path& path) {
  MakeDirectories(path, 0755);
  ChangeDirectory(path);
  ArchiveInput tar(StandardInput(), ArchiveInput::PlainTar, FailMalformedTar);
  const Archive disk(archive_write_disk_new());
  archive_write_disk_set_options(
      disk.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_NODOTDOT);

  while (archive_entry* entry = tar.NextEntry()) {
    const std::string name = MakeRelative(archive_entry_pathname(entry));
    archive_entry_copy_pathname(entry, name.c_str());
    if (const char* target = archive_entry_hardlink(entry)) {
      archive_entry_copy_hardlink(entry, std::string(MakeRelative(target)).c_str());
    }
    // The destination keeps its own mode. Unpacking a tar of a private directory into /tmp must
    // not make /tmp private.
    if (Path(name).lexically_normal() == ".") continue;
    try {
      if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr) {
        ReceiveRegularFile(tar, entry, name);
        continue;
      }
      disk.Check(archive_write_header(disk.get(), entry));
      tar.ReadData([&](std::string_view bytes) { disk.WriteData(bytes); });
      disk.Check(archive_write_finish_entry(disk.get()));
    } catch (const Error& error) {
      throw error.Within(name);
    }
  }
  disk.Check(archive_write_close(disk.get()));
}

}  // namespace dsec::agent

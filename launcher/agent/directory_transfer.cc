#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

#include <sys/fsuid.h>
#include <algorithm>
#include "base/error.h"
#include "base/files.h"
#include "launcher/agent/replace_file.h"
#include "launcher/agent/transfers.h"

namespace dsec::agent {
namespace {

using Archive = std::unique_ptr<archive, decltype(&archive_free)>;
using Entry = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

constexpr size_t kBlockBytes = 65536;

// Warnings are about names that are not in the locale's encoding, whose bytes are kept.
la_ssize_t Require(la_ssize_t result, const Archive& from, ErrorKind kind = ErrorKind::kFailed) {
  if (result >= ARCHIVE_WARN) return result;
  const char* text = archive_error_string(from.get());
  const int number = archive_errno(from.get());
  if (kind == ErrorKind::kUsage) Fail(kind, "the tar is malformed: {}", text ? text : "");
  throw number > 0 ? SystemError(number, text ? text : "") : Error(kind, text ? text : "");
}

void Enter(const Path& path) {
  Check(fchdir(OpenInside(path, O_RDONLY | O_DIRECTORY).get()), "cannot enter {}", path.native());
}

// Reads holes as zeros.
void CopyData(const Archive& from, const Archive& to, ErrorKind kind_of_bad_read) {
  char buffer[kBlockBytes];
  while (const la_ssize_t count = archive_read_data(from.get(), buffer, sizeof buffer)) {
    Require(count < 0 ? ARCHIVE_FATAL : count, from, kind_of_bad_read);
    if (archive_write_data(to.get(), buffer, count) < 0) Require(ARCHIVE_FATAL, to);
  }
}

// Even "/etc/x" goes below the directory.
const char* Relative(const char* name) {
  while (name != nullptr && *name == '/') ++name;
  return name != nullptr && *name != '\0' ? name : ".";
}

// libarchive would leave what it has of a file that is cut short, in place of the old one.
void ReceiveEntry(const Archive& tar, archive_entry* entry, const Path& path) {
  if (std::ranges::count(path, Path("..")) != 0) Fail("its path has '..'");
  // As in tar, these two bits count only for the owner that the file gets.
  mode_t mode = archive_entry_perm(entry) & 07777;
  if (archive_entry_uid(entry) != static_cast<uid_t>(setfsuid(-1))) mode &= ~S_ISUID;
  if (archive_entry_gid(entry) != static_cast<gid_t>(setfsgid(-1))) mode &= ~S_ISGID;
  const timespec modified{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  ReplaceWholeFile({path, /*follows_link=*/false, mode, modified}, [&](int file) {
    char buffer[kBlockBytes];
    while (const la_ssize_t count = archive_read_data(tar.get(), buffer, sizeof buffer)) {
      Require(count < 0 ? ARCHIVE_FATAL : count, tar, ErrorKind::kUsage);
      WriteAll(file, {buffer, static_cast<size_t>(count)}, path.native());
    }
  });
}

void SendTar(const Path& path, bool as_layer) {
  Enter(path);
  const Archive disk(archive_read_disk_new(), archive_free);
  archive_read_disk_set_symlink_physical(disk.get());
  archive_read_disk_set_behavior(
      disk.get(), ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS | ARCHIVE_READDISK_NO_FFLAGS |
                      (as_layer ? 0 : ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL));
  Require(archive_read_disk_open(disk.get(), "."), disk);
  const Archive tar(archive_write_new(), archive_free);
  // Both forms take any bytes as a name, at any length.
  if (as_layer) {
    archive_write_set_format_pax(tar.get());
    Require(archive_write_set_options(tar.get(), "hdrcharset=BINARY,xattrheader=LIBARCHIVE"), tar);
  } else {
    archive_write_set_format_gnutar(tar.get());
  }
  archive_write_set_bytes_in_last_block(tar.get(), 1);
  Require(archive_write_open_fd(tar.get(), STDOUT_FILENO), tar);
  const std::unique_ptr<archive_entry_linkresolver, decltype(&archive_entry_linkresolver_free)>
      links(archive_entry_linkresolver_new(), archive_entry_linkresolver_free);
  archive_entry_linkresolver_set_strategy(links.get(), ARCHIVE_FORMAT_TAR_GNUTAR);

  const Entry owned(archive_entry_new(), archive_entry_free);
  while (Require(archive_read_next_header2(disk.get(), owned.get()), disk) != ARCHIVE_EOF) {
    archive_read_disk_descend(disk.get());
    archive_entry* entry = owned.get();
    const std::string name = archive_entry_pathname(entry);
    if ((name == "." && !as_layer) || archive_entry_filetype(entry) == AE_IFSOCK) continue;
    if (name != ".") archive_entry_copy_pathname(entry, name.substr(2).c_str());
    archive_entry* unused = nullptr;
    archive_entry_linkify(links.get(), &entry, &unused);
    Require(archive_write_header(tar.get(), entry), tar);
    if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_size(entry) > 0) {
      CopyData(disk, tar, ErrorKind::kFailed);
    }
  }
  Require(archive_write_close(tar.get()), tar);
}

}  // namespace

void SendDirectory(const Path& path) { SendTar(path, /*as_layer=*/false); }
void SendLayer(const Path& path) { SendTar(path, /*as_layer=*/true); }

void ReceiveDirectory(const Path& path) {
  MakeDirectories(path, 0755);
  Enter(path);
  const Archive tar(archive_read_new(), archive_free);
  archive_read_support_format_tar(tar.get());
  Require(archive_read_open_fd(tar.get(), STDIN_FILENO, kBlockBytes), tar, ErrorKind::kUsage);
  const Archive disk(archive_write_disk_new(), archive_free);
  archive_write_disk_set_options(
      disk.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_NODOTDOT);

  archive_entry* entry = nullptr;
  while (Require(archive_read_next_header(tar.get(), &entry), tar, ErrorKind::kUsage) !=
         ARCHIVE_EOF) {
    const std::string name = Relative(archive_entry_pathname(entry));
    archive_entry_copy_pathname(entry, name.c_str());
    if (const char* other = archive_entry_hardlink(entry)) {
      archive_entry_copy_hardlink(entry, std::string(Relative(other)).c_str());
    }
    // The directory keeps its own mode: a tar of a private one must not close /tmp.
    if (Path(name).lexically_normal() == ".") continue;
    try {
      if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr) {
        ReceiveEntry(tar, entry, name);
        continue;
      }
      Require(archive_write_header(disk.get(), entry), disk);
      CopyData(tar, disk, ErrorKind::kUsage);
      Require(archive_write_finish_entry(disk.get()), disk);
    } catch (const Error& error) {
      throw error.Within(name);
    }
  }
  Require(archive_write_close(disk.get()), disk);
}

}  // namespace dsec::agent

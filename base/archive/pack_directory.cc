#include "base/archive/pack_directory.h"

#include <archive.h>
#include <archive_entry.h>

#include <string>

#include "base/archive/archive.h"
#include "base/error.h"
#include "base/units.h"

namespace dsec {
namespace {

class TarOutput : public Archive {
 public:
  TarOutput(bool as_pax, const std::function<void(std::string_view)>& write)
      : Archive(archive_write_new()), write_(write) {
    if (as_pax) {
      archive_write_set_format_pax(get());
      Check(archive_write_set_options(get(), "hdrcharset=BINARY,xattrheader=LIBARCHIVE"));
    } else {
      archive_write_set_format_gnutar(get());
    }
    archive_write_set_bytes_per_block(get(), 64 * kKiB);
    archive_write_set_bytes_in_last_block(get(), 1);
    Check(archive_write_open(get(), this, nullptr, Write, nullptr));
  }

  // Without this, freeing the handle would finish a tar that was abandoned after an error.
  // Only closing frees libarchive's buffer.
  ~TarOutput() {
    is_abandoned_ = true;
    archive_write_fail(get());
    archive_write_close(get());
  }

 private:
  static la_ssize_t Write(archive* /*handle*/, void* context, const void* bytes, size_t size) {
    auto& self = *static_cast<TarOutput*>(context);
    if (self.is_abandoned_) return -1;
    return self.RunCallback([&] {
      self.write_({static_cast<const char*>(bytes), size});
      return size;
    });
  }

  const std::function<void(std::string_view)>& write_;
  bool is_abandoned_ = false;
};

int DiskBehavior(const PackOptions& options) {
  int behavior = ARCHIVE_READDISK_NO_FFLAGS;
  if (!options.keep_all_metadata) behavior |= ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL;
  if (!options.enter_mounts) behavior |= ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS;
  // Read holes too, or else a hole at the end of a file could be mistaken for shrinking.
  if (options.refuse_shrinking_files) behavior |= ARCHIVE_READDISK_NO_SPARSE;
  return behavior;
}

}  // namespace

void PackDirectory(const Path& directory, const PackOptions& options,
                   const std::function<void(std::string_view)>& write) {
  // The final "." makes libarchive follow `directory` itself if it is a link.
  const std::string root = directory == "." ? directory : directory / ".";
  const Archive disk(archive_read_disk_new());
  archive_read_disk_set_symlink_physical(disk.get());
  archive_read_disk_set_behavior(disk.get(), DiskBehavior(options));
  disk.Check(archive_read_disk_open(disk.get(), root.c_str()));

  TarOutput tar(options.keep_all_metadata, write);
  const std::unique_ptr<archive_entry_linkresolver, void (*)(archive_entry_linkresolver*)> links(
      archive_entry_linkresolver_new(), archive_entry_linkresolver_free);
  archive_entry_linkresolver_set_strategy(links.get(), ARCHIVE_FORMAT_TAR_GNUTAR);

  for (archive_entry* entry = nullptr; disk.Check(archive_read_next_header(disk.get(), &entry));) {
    archive_read_disk_descend(disk.get());
    const std::string path = archive_entry_pathname(entry);
    if (path == root && !options.keep_all_metadata) continue;
    const std::string name = path == root ? "." : path.substr(root.size() + 1);
    archive_entry_copy_pathname(entry, name.c_str());
    if (options.filter && !options.filter(entry)) continue;
    if (archive_entry_filetype(entry) == AE_IFSOCK) continue;

    // Turns the second and later names of a file into hard links, with a size of 0.
    archive_entry* unused = nullptr;
    archive_entry_linkify(links.get(), &entry, &unused);
    tar.Check(archive_write_header(tar.get(), entry));
    int64_t missing = archive_entry_filetype(entry) == AE_IFREG ? archive_entry_size(entry) : 0;
    if (missing == 0) continue;
    disk.ReadData([&](std::string_view bytes) {
      tar.WriteData(bytes);
      missing -= std::ssize(bytes);
    });
    if (missing > 0 && options.refuse_shrinking_files) {
      Fail("{} shrank while it was read; copy it again", (directory / name).native());
    }
  }
  tar.Check(archive_write_close(tar.get()));
}

}  // namespace dsec

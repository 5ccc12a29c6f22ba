#include "builder/tar/tar_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/notice.h"
#include "builder/tar/tar_acl.h"
#include "builder/tree/recipe.h"

namespace dsec {
namespace {

// libarchive keeps all headers of an entry in memory, so their size is limited. The limit leaves
// room for a sparse map with a million holes.
constexpr uint64_t kLargestHeaders = 32 * kMiB;

uint32_t Narrow(uint64_t number, std::string_view what) {
  // UINT32_MAX is excluded because chown() takes it to mean "no change".
  if (number >= UINT32_MAX)
    Fail(ErrorKind::kContent, "Linux has no {} {}", what, static_cast<int64_t>(number));
  return static_cast<uint32_t>(number);
}

}  // namespace

TarReader::TarReader(ByteStream input)
    : reader_(TrackInput(Decompressed(std::move(input))), ArchiveInput::PlainTar) {}

ByteStream TarReader::TrackInput(ByteStream input) {
  return [this, input = std::move(input)] {
    end_.BeforePiece();
    const std::string_view piece = input();
    end_.OnPiece(piece);
    if (header_bytes_) *header_bytes_ += piece.size();
    if (header_bytes_ > kLargestHeaders) {
      Fail(ErrorKind::kContent, "an entry's headers pass the limit of {}",
           FormatSize(kLargestHeaders));
    }
    return piece;
  };
}

bool TarReader::Next() {
  try {
    if (entry_ != nullptr) reader_.Check(archive_read_data_skip(reader_.get()));
    header_bytes_ = 0;
    entry_ = reader_.NextEntry();
    header_bytes_.reset();
  } catch (const Error& error) {
    if (path_.empty()) throw;
    throw error.Within(fmt::format("after entry '{}'", path_));
  }
  if (entry_ == nullptr) {
    CheckEnd();
    return false;
  }
  const char* name = archive_entry_pathname(entry_);
  path_ = name != nullptr ? name : "";
  return true;
}

// Reading the input to its end also verifies the checksum of a compressed tar.
void TarReader::CheckEnd() {
  if (path_.empty() && reader_.HasDataAfterEnd())
    Fail(ErrorKind::kDamaged, "it is not a tar; make or copy it again");
  if (path_.empty()) return;
  const TarEnd::Positions positions{
      .after_entry = static_cast<uint64_t>(archive_read_header_position(reader_.get())),
      .parsed = static_cast<uint64_t>(archive_filter_bytes(reader_.get(), -1)),
      .read = reader_.position()};
  if (end_.Check(positions, [this] { return reader_.NextPiece(); })) {
    Warn(fmt::format("the stray bytes after the tar's last entry, {}, are ignored", path_));
  }
}

uint64_t TarReader::size() const { return archive_entry_size(entry_); }

bool TarReader::IsDirectory() const { return archive_entry_filetype(entry_) == S_IFDIR; }

std::optional<std::string_view> TarReader::HardLinkTarget() const {
  const char* target = archive_entry_hardlink(entry_);
  if (target == nullptr) return std::nullopt;
  return target;
}

std::string_view TarReader::SymlinkTarget() const {
  const char* target = archive_entry_symlink(entry_);
  return target != nullptr ? target : "";
}

Attributes TarReader::ReadAttributes() const {
  const uint32_t type = archive_entry_filetype(entry_);
  Attributes attributes{
      .mode = (type != 0 ? type : S_IFREG) | (archive_entry_perm(entry_) & 07777),
      .uid = Narrow(archive_entry_uid(entry_), "user"),
      .gid = Narrow(archive_entry_gid(entry_), "group"),
      .mtime_nanoseconds = static_cast<uint32_t>(archive_entry_mtime_nsec(entry_)),
      .mtime = archive_entry_mtime(entry_)};
  if (type == S_IFCHR || type == S_IFBLK) {
    attributes.device_major = Narrow(archive_entry_rdevmajor(entry_), "device");
    attributes.device_minor = Narrow(archive_entry_rdevminor(entry_), "device");
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry_);
  while (archive_entry_xattr_next(entry_, &name, &value, &size) == ARCHIVE_OK) {
    attributes.xattrs[name] = std::string_view(static_cast<const char*>(value), size);
  }
  AddAcls(entry_, attributes);
  return attributes;
}

void TarReader::ReadData(const std::function<void(uint64_t, std::string_view)>& take) {
  ForEntry(path_, [&] { CheckFileSize(size()); });
  uint64_t position = 0;
  const auto next_block = [&] {
    const auto block = reader_.NextBlock();
    if (block && (block->offset < position || block->offset > size() ||
                  block->bytes.size() > size() - block->offset)) {
      Fail(ErrorKind::kDamaged, "the file's map of holes is damaged; make the tar again");
    }
    return block;
  };
  while (const auto block = ForEntry(path_, next_block)) {
    take(block->offset, block->bytes);
    position = block->offset + block->bytes.size();
  }
}

}  // namespace dsec

#include "builder/tar/archive_reader.h"

#include <archive.h>

#include "base/error.h"

namespace dsec {

ArchiveReader::ArchiveReader(ByteStream input, void (*configure)(archive*))
    : input_(std::move(input)), archive_(archive_read_new(), archive_read_free) {
  if (!archive_) Fail("cannot start libarchive");
  configure(get());
  const auto read = [](archive*, void* self, const void** data) -> la_ssize_t {
    auto* reader = static_cast<ArchiveReader*>(self);
    try {
      const std::string_view piece = reader->NextPiece();
      *data = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    } catch (...) {
      reader->input_error_ = std::current_exception();
      return -1;
    }
  };
  Check(archive_read_open(get(), this, nullptr, read, nullptr));
}

std::string_view ArchiveReader::NextPiece() {
  const std::string_view piece = input_();
  const size_t last = piece.find_last_not_of('\0');
  if (last != std::string_view::npos) data_end_ = position_ + last + 1;
  position_ += piece.size();
  return piece;
}

bool ArchiveReader::HasDataAfterEnd() {
  const auto end = static_cast<uint64_t>(archive_filter_bytes(get(), -1));
  while (data_end_ <= end) {
    if (NextPiece().empty()) return false;
  }
  return true;
}

bool ArchiveReader::Check(int status) const {
  if (input_error_) std::rethrow_exception(input_error_);
  if (status == ARCHIVE_OK || status == ARCHIVE_EOF) return status == ARCHIVE_OK;
  const char* text = archive_error_string(get());
  const std::string_view reason = text != nullptr ? text : "it ends too early";
  // We stay in the C locale, where libarchive warns and then keeps a name's bytes as they are. In a
  // UTF-8 locale it would normalise them.
  if (status == ARCHIVE_WARN && reason.find("can't be converted") != std::string_view::npos) {
    return true;
  }
  if (reason.starts_with("Unrecognized archive format")) {
    Fail(ErrorKind::kDamaged,
         "it is not a tar, or its start is damaged; give a directory, or a tar, compressed or not");
  }
  Fail(ErrorKind::kDamaged, "it is damaged or cut short ({}); make or copy it again", reason);
}

}  // namespace dsec

#include "builder/archive_reader.h"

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
      const std::string_view piece = reader->input_();
      *data = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    } catch (...) {
      reader->input_error_ = std::current_exception();
      return -1;
    }
  };
  Check(archive_read_open(get(), this, nullptr, read, nullptr));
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
         "it is not a tar; give a directory, or a tar that is plain, gzip, zstd, xz or bzip2");
  }
  Fail(ErrorKind::kDamaged, "it is damaged or cut short ({}); make or copy it again", reason);
}

}  // namespace dsec

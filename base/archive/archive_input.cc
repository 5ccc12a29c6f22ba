#include "base/archive/archive_input.h"

#include <archive.h>

#include <utility>

namespace dsec {

void ArchiveInput::PlainTar(archive* handle) { archive_read_support_format_tar(handle); }

ArchiveInput::ArchiveInput(ByteStream input, void (*configure)(archive*), ProblemHandler on_problem)
    : Archive(archive_read_new(), on_problem), input_(std::move(input)) {
  configure(get());
  const auto read = [](archive*, void* context, const void** data) -> la_ssize_t {
    auto& self = *static_cast<ArchiveInput*>(context);
    return self.RunCallback([&] {
      const std::string_view piece = self.NextPiece();
      *data = piece.data();
      return piece.size();
    });
  };
  Check(archive_read_open(get(), this, nullptr, read, nullptr));
}

archive_entry* ArchiveInput::NextEntry() {
  archive_entry* entry = nullptr;
  return Check(archive_read_next_header(get(), &entry)) ? entry : nullptr;
}

std::optional<ArchiveInput::Block> ArchiveInput::NextBlock() {
  const void* data = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  if (!Check(archive_read_data_block(get(), &data, &size, &offset))) return std::nullopt;
  return Block{static_cast<uint64_t>(offset), {static_cast<const char*>(data), size}};
}

std::string_view ArchiveInput::NextPiece() {
  const std::string_view piece = input_();
  const size_t last = piece.find_last_not_of('\0');
  if (last != std::string_view::npos) data_end_ = position_ + last + 1;
  position_ += piece.size();
  return piece;
}

bool ArchiveInput::HasDataAfterEnd() {
  const auto end = static_cast<uint64_t>(archive_filter_bytes(get(), -1));
  while (data_end_ <= end) {
    if (NextPiece().empty()) return false;
  }
  return true;
}

}  // namespace dsec

#include "launcher/backends/vm/boot/decompress.h"

#include <archive.h>

#include <memory>
#include <utility>

#include "base/error.h"
#include "builder/tar/archive_reader.h"
#include "builder/tar/byte_stream.h"

namespace dsec {
namespace {

constexpr std::string_view kLegacyLz4Magic = "\x02\x21\x4C\x18";

ByteStream FromLz4(ByteStream input) {
  const auto reader = std::make_shared<ArchiveReader>(std::move(input), [](archive* handle) {
    archive_read_support_filter_lz4(handle);
    archive_read_support_format_raw(handle);
  });
  archive_entry* entry = nullptr;
  reader->Check(archive_read_next_header(reader->get(), &entry));
  return [reader] {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const bool more = reader->Check(archive_read_data_block(reader->get(), &data, &size, &offset));
    return std::string_view(static_cast<const char*>(data), more ? size : 0);
  };
}

}  // namespace

std::string DecompressUpTo(std::string_view bytes, size_t limit) {
  const ByteStream input = [rest = bytes]() mutable { return std::exchange(rest, {}); };
  const ByteStream output =
      bytes.starts_with(kLegacyLz4Magic) ? FromLz4(input) : Decompressed(input);
  std::string whole;
  for (std::string_view piece; !(piece = output()).empty(); whole += piece) {
    if (piece.size() > limit - whole.size()) Fail("it unpacks to more than {} bytes", limit);
  }
  return whole;
}

}  // namespace dsec

#include "builder/oci_export/gzip_writer.h"

#include <libdeflate.h>

#include "base/error.h"
#include "base/process.h"

namespace dsec {
namespace {

constexpr size_t kBlockBytes = 2 * kMiB;
// Higher levels save little, and would make compression the slowest step of a push.
constexpr int kLevel = 3;

std::string GzipMember(const std::string& block) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor);
  if (!compressor) Fail("there is no memory to compress a layer");
  std::string member(libdeflate_gzip_compress_bound(compressor.get(), block.size()), '\0');
  member.resize(libdeflate_gzip_compress(compressor.get(), block.data(), block.size(),
                                         member.data(), member.size()));
  return member;
}

}  // namespace

void GzipWriter::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kBlockBytes - block_.size());
    block_ += part;
    bytes.remove_prefix(part.size());
    if (block_.size() == kBlockBytes) StartBlock();
  }
}

void GzipWriter::Finish() {
  if (!block_.empty()) StartBlock();
  WriteUntil(0);
}

void GzipWriter::StartBlock() {
  WriteUntil(CoreCount());
  compressing_.push_back(std::async(std::launch::async, GzipMember, std::exchange(block_, {})));
}

void GzipWriter::WriteUntil(size_t blocks_left) {
  for (; compressing_.size() > blocks_left; compressing_.pop_front())
    output_(compressing_.front().get());
}

}  // namespace dsec

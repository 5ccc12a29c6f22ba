#include "builder/tar/tar_end.h"

#include <archive.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/archive/archive.h"
#include "base/error.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr size_t kBlock = 512;
// Tar writers produce their output in records of this size, and reuse one buffer for all of them.
constexpr size_t kRecord = 20 * kBlock;
// How much input is remembered: one record, plus what libarchive may have read past the last entry.
constexpr size_t kRemembered = kRecord + 4 * kBlock;

bool HasTarHeader(std::string_view bytes) {
  for (size_t at = kTarMagicOffset; (at = bytes.find(kTarMagic, at)) != std::string_view::npos;
       ++at) {
    if (IsTarHeader(bytes.substr(at - kTarMagicOffset))) return true;
  }
  return false;
}

bool StartsAnArchive(std::string_view bytes) {
  const Archive probe(archive_read_new());
  archive_read_support_filter_all(probe.get());
  archive_read_support_format_raw(probe.get());
  archive_read_open_memory(probe.get(), bytes.data(), bytes.size());
  return IsTarHeader(bytes) || archive_filter_count(probe.get()) != 1;
}

[[noreturn]] void FailAfterEnd() {
  Fail(ErrorKind::kDamaged,
       "the file has entries after the tar's end, so it is damaged or is two archives; make it "
       "again as "
       "one");
}

}  // namespace

void TarEnd::BeforePiece() {
  before_ += piece_.substr(piece_.size() - std::min(piece_.size(), kRemembered));
  before_.erase(0, before_.size() - std::min(before_.size(), kRemembered));
  piece_ = {};
}

bool TarEnd::Check(const Positions& positions, const ByteStream& rest) const {
  std::string bytes = before_ + std::string(piece_);
  const uint64_t offset = positions.read - bytes.size();
  uint64_t end = positions.parsed;
  while (end > positions.after_entry && positions.parsed - end < 2 * kBlock &&
         bytes.find_first_not_of('\0', end - kBlock - offset) >= end - offset) {
    end -= kBlock;
  }
  // A tar may lack the end marker, but then it must end between two entries.
  if (end > positions.after_entry && positions.parsed - end < 2 * kBlock) {
    Fail(ErrorKind::kDamaged, "the tar is cut short in an entry's header; make or copy it again");
  }
  const size_t start = end - offset;
  const auto read_until = [&](size_t size) {
    for (std::string_view piece; bytes.size() < size && !(piece = rest()).empty();) bytes += piece;
  };
  read_until(start + kRecord);

  // Java's tar writers pad the last record with stale bytes from the previous record.
  const size_t marker_end = std::min(bytes.find_first_not_of('\0', start), bytes.size());
  const size_t record_end = std::min(bytes.size(), start + RoundUp(end + kBlock, kRecord) - end);
  const size_t count = record_end - std::min(record_end, marker_end);
  bool stray = count > 0 && marker_end >= kRecord &&
               bytes.compare(marker_end, count, bytes, marker_end - kRecord, count) == 0;
  if (stray) std::fill_n(bytes.begin() + static_cast<ptrdiff_t>(marker_end), count, '\0');
  // The marker is two blocks of zeros.
  if (bytes.find_first_not_of('\0', start) < start + 2 * kBlock &&
      bytes.size() >= start + 2 * kBlock)
    FailAfterEnd();

  bytes.erase(0, start);
  for (bool first = true;;) {
    const size_t data = bytes.find_first_not_of('\0');
    if (data != std::string::npos) {
      stray = true;
      read_until(data + kRecord);
      if ((std::exchange(first, false) && StartsAnArchive(std::string_view(bytes).substr(data))) ||
          HasTarHeader(bytes))
        FailAfterEnd();
    }
    const std::string_view piece = rest();
    if (piece.empty()) return stray;
    bytes.erase(0, bytes.size() - std::min(bytes.size(), kBlock));
    bytes += piece;
  }
}

}  // namespace dsec

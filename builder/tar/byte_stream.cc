#include "builder/tar/byte_stream.h"

#include <archive.h>
#include <isa-l/igzip_lib.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "builder/tar/archive_reader.h"

namespace dsec {
namespace {

constexpr size_t kStreamPiece = 256 * kKiB;
constexpr size_t kTarBlock = 512;
constexpr int kTickMilliseconds = 100;

[[noreturn]] void FailGzip(std::string_view reason) {
  Fail(ErrorKind::kDamaged, "its gzip stream {}; make or copy it again", reason);
}

// libarchive never checks gzip's CRC, and ISA-L is also three times as fast as its zlib.
class Gunzip {
 public:
  explicit Gunzip(ByteStream input) : input_(std::move(input)) { StartMember(); }

  std::string_view Next() {
    state_.next_out = reinterpret_cast<uint8_t*>(out_.data());
    state_.avail_out = kStreamPiece;
    while (state_.avail_out == kStreamPiece) {
      if (state_.block_state == ISAL_BLOCK_FINISH) {
        if (!SkipPadding()) return {};
        StartMember();
      }
      const bool more = state_.avail_in > 0 || Refill();
      const int result = isal_inflate(&state_);
      if (result == ISAL_INCORRECT_CHECKSUM) FailGzip("fails its checksum");
      if (result != ISAL_DECOMP_OK) FailGzip("is damaged");
      if (!more && state_.avail_out == kStreamPiece && state_.block_state != ISAL_BLOCK_FINISH) {
        FailGzip("is cut short");
      }
    }
    return {out_.data(), kStreamPiece - state_.avail_out};
  }

 private:
  bool Refill() {
    const std::string_view piece = input_();
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(piece.data()));
    state_.avail_in = static_cast<uint32_t>(piece.size());
    return !piece.empty();
  }

  // Tapes and some writers pad with zeros. Returns whether anything else follows.
  bool SkipPadding() {
    for (; state_.avail_in > 0 || Refill(); ++state_.next_in, --state_.avail_in) {
      if (*state_.next_in != 0) return true;
    }
    return false;
  }

  void StartMember() {
    isal_inflate_reset(&state_);
    // Read apart, since isal_inflate() loses its place in a header that arrives in two pieces.
    isal_gzip_header header;
    isal_gzip_header_init(&header);
    for (int result = ISAL_END_INPUT; result != ISAL_DECOMP_OK;) {
      if (result != ISAL_END_INPUT) FailGzip("is damaged");
      if (state_.avail_in == 0 && !Refill()) FailGzip("is cut short");
      result = isal_read_gzip_header(&state_, &header);
    }
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
  }

  ByteStream input_;
  inflate_state state_{};
  std::string out_ = std::string(kStreamPiece, '\0');
};

ByteStream ThroughLibarchive(ByteStream input) {
  const auto reader = std::make_shared<ArchiveReader>(std::move(input), [](archive* handle) {
    archive_read_support_filter_all(handle);
    archive_read_support_format_raw(handle);
  });
  archive_entry* entry = nullptr;
  return [reader, more = reader->Check(archive_read_next_header(reader->get(), &entry))]() mutable {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    while (more && size == 0) {
      more = reader->Check(archive_read_data_block(reader->get(), &data, &size, &offset));
      // libarchive takes a later stream with a damaged start for the end.
      if (!more && reader->HasDataAfterEnd()) {
        Fail(ErrorKind::kDamaged, "its compressed stream is damaged; make or copy it again");
      }
    }
    return std::string_view(static_cast<const char*>(data), more ? size : 0);
  };
}

}  // namespace

ByteStream StreamOfFile(int fd, std::function<void()> tick) {
  return [fd, tick = std::move(tick), buffer = std::string(kStreamPiece, '\0')]() mutable {
    for (pollfd input{fd, POLLIN};;) {
      tick();
      if (poll(&input, 1, kTickMilliseconds) <= 0) continue;
      const ssize_t size = read(fd, buffer.data(), buffer.size());
      if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      return std::string_view(buffer.data(), Check(size, "cannot read it"));
    }
  };
}

bool IsTarHeader(std::string_view bytes) {
  constexpr size_t kSumOffset = 148;
  constexpr size_t kSumSize = 8;
  if (bytes.size() < kTarBlock) return false;
  const long stated =
      std::strtol(std::string(bytes.substr(kSumOffset, kSumSize)).c_str(), nullptr, 8);
  // Some old writers summed signed bytes.
  long sum = 0;
  long signed_sum = 0;
  for (size_t i = 0; i < kTarBlock; ++i) {
    const char byte = i - kSumOffset < kSumSize ? ' ' : bytes[i];
    sum += static_cast<uint8_t>(byte);
    signed_sum += static_cast<int8_t>(byte);
  }
  return stated == sum || stated == signed_sum;
}

ByteStream Decompressed(ByteStream input) {
  const auto start = std::make_shared<std::string>();
  for (std::string_view piece; start->size() < kTarBlock && !(piece = input()).empty();) {
    *start += piece;
  }
  ByteStream whole = [input = std::move(input), start, given = false]() mutable {
    return std::exchange(given, true) ? input() : std::string_view(*start);
  };

  // A tar starts with a file's name, which could look like anything.
  if (IsTarHeader(*start) || start->find_first_not_of('\0') >= kTarBlock) return whole;
  if (start->starts_with("\x1F\x8B")) {
    return [gunzip = std::make_shared<Gunzip>(std::move(whole))] { return gunzip->Next(); };
  }
  return ThroughLibarchive(std::move(whole));
}

}  // namespace dsec

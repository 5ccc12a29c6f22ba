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
  Fail(ErrorKind::kDamaged, "the gzip stream {}; make or copy it again", reason);
}

// Decompresses gzip with ISA-L. libarchive never checks gzip's CRC, and its zlib is three times
// slower.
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

  // Skips the zeros that tapes and some writers pad with. Returns whether more data follows.
  bool SkipPadding() {
    for (; state_.avail_in > 0 || Refill(); ++state_.next_in, --state_.avail_in) {
      if (*state_.next_in != 0) return true;
    }
    return false;
  }

  void StartMember() {
    isal_inflate_reset(&state_);
    // The header is read separately, because isal_inflate() loses its place in a header that
    // arrives in two pieces.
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

ByteStream DecompressWithLibarchive(ByteStream input) {
  const auto reader = std::make_shared<ArchiveReader>(std::move(input), [](archive* handle) {
    archive_read_support_filter_all(handle);
    archive_read_support_format_raw(handle);
  });
  return [reader, more = reader->NextEntry() != nullptr]() mutable {
    while (more) {
      const auto block = reader->NextBlock();
      if (block && !block->bytes.empty()) return block->bytes;
      more = block.has_value();
      // When a later stream has a damaged start, libarchive reports the end of the input.
      if (!more && reader->HasDataAfterEnd()) {
        Fail(ErrorKind::kDamaged, "the compressed stream is damaged; make or copy it again");
      }
    }
    return std::string_view();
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
      return std::string_view(buffer.data(), Check(size, "cannot read the input"));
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

  // Check for a tar first. A tar starts with a file name, which could look like the magic number of
  // any compression format.
  if (IsTarHeader(*start) || start->find_first_not_of('\0') >= kTarBlock) return whole;
  if (start->starts_with("\x1F\x8B")) {
    return [gunzip = std::make_shared<Gunzip>(std::move(whole))] { return gunzip->Next(); };
  }
  return DecompressWithLibarchive(std::move(whole));
}

}  // namespace dsec

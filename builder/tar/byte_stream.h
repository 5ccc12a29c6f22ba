// Streams of a file's bytes, and their decompression.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/archive/archive_input.h"

namespace dsec {

// The magic string in a tar header. Tars older than POSIX do not have it.
constexpr std::string_view kTarMagic = "ustar";
constexpr size_t kTarMagicOffset = 257;

// Streams the bytes of `fd`, which must outlive the stream. `tick` is called before each piece and
// while waiting for a pipe. It may throw to stop the wait.
ByteStream StreamOfFile(int fd, std::function<void()> tick);

// Whether `bytes` start with a tar header, in any tar format, whose checksum is right.
bool IsTarHeader(std::string_view bytes);

// Decompresses any format that libarchive knows, and passes other input through unchanged. The
// stream reports its end only after every checksum in the input has been verified.
ByteStream Decompressed(ByteStream input);

}  // namespace dsec

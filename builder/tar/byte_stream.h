// Bytes that are read once, from start to end.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace dsec {

// What a tar's first header has, unless it is older than POSIX.
constexpr std::string_view kTarMagic = "ustar";
constexpr size_t kTarMagicOffset = 257;

// Returns the next piece, which stays valid until the next call, and an empty one from the end on.
using ByteStream = std::function<std::string_view()>;

// `fd` must outlive the stream. `tick` is called before each piece and while a pipe is silent, and
// may throw to stop the wait.
ByteStream StreamOfFile(int fd, std::function<void()> tick);

// Whether `bytes` start with a tar's header, of any age, whose checksum is right.
bool IsTarHeader(std::string_view bytes);

// Undoes any compression that libarchive knows, and passes anything else through.
// The stream ends only after every checksum in it has been checked.
ByteStream Decompressed(ByteStream input);

}  // namespace dsec

#pragma once

#include <string>
#include <string_view>

namespace dsec {

// Undoes any compression that Linux is built with, but LZO and LZMA, and passes all else through.
// Fails if the result is longer than `limit`.
std::string DecompressUpTo(std::string_view bytes, size_t limit);

}  // namespace dsec

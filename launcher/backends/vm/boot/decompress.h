// Decompresses kernels and kernel modules.
#pragma once

#include <string>
#include <string_view>

namespace dsec {

// Supports every compression that Linux can be built with, except LZO and LZMA. Any other input is
// returned unchanged. Throws if the result is longer than `limit`.
std::string DecompressUpTo(std::string_view bytes, size_t limit);

}  // namespace dsec

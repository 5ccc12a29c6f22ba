// Compresses and decompresses chunks. A chunk is stored as a zstd frame, or as its plain bytes if
// the frame would be no shorter, so comparing the two sizes tells which form it has. Safe for
// concurrent use.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "layerstore/core/digest.h"

namespace dsec {

// The effort changes stored bytes, but never a digest. kHigh saves a tenth of the size and takes
// eight times as long.
enum class Effort { kUsual = 3, kHigh = 9 };

// Appends the stored form of `plain` to `out`.
void CompressChunk(std::string_view plain, std::string& out, Effort effort = Effort::kUsual);

// Fills `plain`, which has the chunk's size. Returns false if `stored` is not a chunk of that size.
bool ExpandChunk(std::string_view stored, std::span<char> plain);

// As ExpandChunk, and also returns false unless the result hashes to `digest`.
bool ExpandAndVerifyChunk(std::string_view stored, const Digest& digest, std::span<char> plain);

}  // namespace dsec

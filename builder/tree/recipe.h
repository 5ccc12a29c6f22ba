// The builder's parameters that a layer's digest depends on, and the builder's limits.
#pragma once

#include <cstdint>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {

// Changing anything in this namespace, the chunker's table or the EROFS layout changes digests,
// and needs a new version. Tests pin the digests of this one.
namespace recipe {

constexpr uint64_t kVersion = 1;

// After the smallest size, each byte is a cut with a chance of 1 in 32 Ki, so chunks average 64
// KiB.
constexpr size_t kSmallestChunk = 32 * kKiB;
constexpr size_t kLargestChunk = 256 * kKiB;
constexpr int kCutBits = 15;

// An aligned run of this many zeros is stored as a hole, even if the source has data there.
constexpr size_t kHoleSize = 64 * kKiB;

}  // namespace recipe

// These limits are far above what real images need. They keep a bad source from using all memory.
namespace limits {

constexpr uint64_t kEntries = 16'000'000;
constexpr size_t kDepth = 512;
constexpr size_t kXattrBytesPerFile = 128 * kKiB;  // EROFS allows twice this.
constexpr size_t kXattrValue = 65535;              // EROFS's size field.
constexpr size_t kLinkTarget = 4095;               // Linux's limit.
constexpr uint64_t kFileSize = 8192 * kGiB;        // Half of what an EROFS device can address.

}  // namespace limits
inline void CheckFileSize(uint64_t size) {
  if (size > limits::kFileSize)
    Fail("the file's size passes the limit of {}", FormatSize(limits::kFileSize));
}

// Runs `action`, and names the entry in its error.
template <typename Action>
decltype(auto) ForEntry(std::string_view path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.Within(fmt::format("entry '{}'", path.substr(0, 1000)));
  }
}

}  // namespace dsec

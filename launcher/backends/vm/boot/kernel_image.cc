#include "launcher/backends/vm/boot/kernel_image.h"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "base/error.h"
#include "base/units.h"
#include "launcher/backends/vm/boot/decompress.h"
#include "launcher/backends/vm/boot/elf.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

constexpr size_t kSector = 512;
constexpr size_t kSetupSectorsField = 0x1F1;
constexpr size_t kMagicField = 0x202;
constexpr size_t kVersionTextField = 0x20E;
constexpr size_t kPayloadOffsetField = 0x248;
constexpr size_t kPayloadSizeField = 0x24C;
constexpr size_t kHeaderEnd = 0x250;

// The size of the release field in `struct utsname`.
constexpr size_t kLongestRelease = 64;
// Debian's kernels are about 60 MiB.
constexpr size_t kLargestElf = 256 * kMiB;

bool IsBzImage(std::string_view start) {
  return start.size() >= kHeaderEnd && start.substr(kMagicField).starts_with("HdrS");
}

bool FitsInRelease(unsigned char letter) {
  return std::isalnum(letter) != 0 ||
         std::string_view("._+-~").find(static_cast<char>(letter)) != std::string_view::npos;
}

}  // namespace

std::optional<std::string> ReleaseOfBzImage(std::string_view start) {
  if (!IsBzImage(start)) return std::nullopt;
  const size_t offset = kSector + Load<uint16_t>(&start[kVersionTextField]);
  if (offset >= start.size()) return std::nullopt;
  const std::string_view text = start.substr(offset, kLongestRelease);
  std::string release(text.begin(), std::ranges::find_if_not(text, FitsInRelease));
  if (release.empty() || std::isdigit(release.front()) == 0) return std::nullopt;
  return release;
}

std::optional<std::string> BootableElfOf(std::string_view bz_image) {
  if (!IsBzImage(bz_image)) return std::nullopt;
  const size_t offset = ((Load<uint8_t>(&bz_image[kSetupSectorsField]) + 1) * kSector) +
                        Load<uint32_t>(&bz_image[kPayloadOffsetField]);
  const size_t size = Load<uint32_t>(&bz_image[kPayloadSizeField]);
  if (size < sizeof(uint32_t) || offset + size > bz_image.size()) return std::nullopt;

  // The payload ends with its uncompressed size, which only gzip treats as part of its stream.
  std::string_view payload = bz_image.substr(offset, size);
  const size_t elf_size = Load<uint32_t>(&payload[size - sizeof(uint32_t)]);
  if (!payload.starts_with("\x1F\x8B")) payload.remove_suffix(sizeof(uint32_t));
  std::optional<std::string> bootable;
  BestEffort([&] {
    std::string elf = DecompressUpTo(payload, kLargestElf);
    if (elf.size() == elf_size && HasPvhEntry(elf)) bootable = std::move(elf);
  });
  return bootable;
}

}  // namespace dsec

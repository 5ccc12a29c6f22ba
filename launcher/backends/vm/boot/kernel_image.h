// Reads the bzImage format, which Linux's Documentation/arch/x86/boot.rst describes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// A bzImage's header and release string are in its setup code, which is at most 64 sectors long.
constexpr size_t kBzImageSetupBytes = 32768;

// Returns the kernel's release, or nothing if `start` is not the start of a bzImage. The result can
// be used as a file name.
std::optional<std::string> ReleaseOfBzImage(std::string_view start);

// Returns the ELF kernel inside a bzImage, or nothing if it cannot be extracted or QEMU could not
// boot it.
std::optional<std::string> BootableElfOf(std::string_view bz_image);

}  // namespace dsec

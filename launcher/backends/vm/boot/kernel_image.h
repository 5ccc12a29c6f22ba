// The bzImage format, as Linux's Documentation/arch/x86/boot.rst has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// The start of a bzImage that holds its header and its release: 64 sectors of setup code at most.
constexpr size_t kBzImageSetupBytes = 32768;

// Nothing unless `start` is that of a bzImage. The result is fit for a file's name.
std::optional<std::string> ReleaseOfBzImage(std::string_view start);

// The ELF kernel inside a bzImage, or nothing if it cannot be had or QEMU could not boot it.
std::optional<std::string> BootableElfOf(std::string_view bz_image);

}  // namespace dsec

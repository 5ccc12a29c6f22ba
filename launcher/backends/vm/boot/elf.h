// The little that booting needs from x86-64 ELF files. Both throw kDamaged for any other bytes.
#pragma once

#include <string_view>

namespace dsec {

// The content of the section of that name, or nothing.
std::string_view ElfSection(std::string_view file, std::string_view name);

// Whether the kernel has the entry point through which QEMU boots an ELF file.
bool HasPvhEntry(std::string_view file);

}  // namespace dsec

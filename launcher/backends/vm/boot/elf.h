// The two things that booting needs to read from x86-64 ELF files. Both functions throw kDamaged if
// `file` is not such a file.
#pragma once

#include <string_view>

namespace dsec {

// Returns the content of the named section, or an empty view if there is none.
std::string_view ElfSection(std::string_view file, std::string_view name);

// Returns whether a kernel has the PVH entry point, which QEMU needs to boot an ELF file.
bool HasPvhEntry(std::string_view file);

}  // namespace dsec

#include "launcher/backends/vm/boot/elf.h"

#include <elf.h>

#include "base/error.h"
#include "base/units.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// XEN_ELFNOTE_PHYS32_ENTRY.
constexpr uint32_t kPvhEntryNote = 18;
constexpr std::string_view kXenNoteName("Xen\0", 4);
constexpr uint64_t kNoteAlignment = 4;

std::string_view Slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    Fail(ErrorKind::kDamaged, "the ELF file is damaged or cut short");
  }
  return bytes.substr(offset, size);
}

// Returns entry `index` of the table that starts at `offset`.
template <typename T>
T Entry(std::string_view bytes, uint64_t offset, uint64_t index = 0) {
  return Load<T>(Slice(bytes, offset, (index + 1) * sizeof(T)).data() + (index * sizeof(T)));
}

Elf64_Ehdr HeaderOf(std::string_view file) {
  if (file.starts_with(ELFMAG)) {
    const auto header = Entry<Elf64_Ehdr>(file, 0);
    if (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_X86_64) return header;
  }
  Fail(ErrorKind::kDamaged, "the file is not an ELF file for x86-64");
}

}  // namespace

std::string_view ElfSection(std::string_view file, std::string_view name) {
  const Elf64_Ehdr header = HeaderOf(file);
  const auto table = Entry<Elf64_Shdr>(file, header.e_shoff, header.e_shstrndx);
  const std::string_view names = Slice(file, table.sh_offset, table.sh_size);
  const std::string wanted = std::string(name) + '\0';
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const auto section = Entry<Elf64_Shdr>(file, header.e_shoff, index);
    if (section.sh_name < names.size() && names.substr(section.sh_name).starts_with(wanted)) {
      return Slice(file, section.sh_offset, section.sh_size);
    }
  }
  return {};
}

bool HasPvhEntry(std::string_view file) {
  const Elf64_Ehdr header = HeaderOf(file);
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = Entry<Elf64_Phdr>(file, header.e_phoff, index);
    if (segment.p_type != PT_NOTE) continue;
    const std::string_view notes = Slice(file, segment.p_offset, segment.p_filesz);
    for (uint64_t offset = 0; offset < notes.size();) {
      const auto note = Entry<Elf64_Nhdr>(notes, offset);
      offset += sizeof note;
      if (note.n_type == kPvhEntryNote && Slice(notes, offset, note.n_namesz) == kXenNoteName) {
        return true;
      }
      offset += RoundUp(note.n_namesz, kNoteAlignment) + RoundUp(note.n_descsz, kNoteAlignment);
    }
  }
  return false;
}

}  // namespace dsec

#include "fs/readahead/elf_loading.h"

#include <elf.h>

#include <algorithm>
#include <map>

#include "base/units.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

constexpr uint64_t kHeadBytes = 4 * kKiB;
constexpr uint64_t kLargestDynamicSection = 64 * kKiB;
constexpr uint64_t kLongestLibraryName = 256;
constexpr size_t kMaxNeededLibraries = 256;
// The loader applies every relocation, and so touches nearly all of the data that is relocated. It
// only searches the symbols, and the program may use little of its other data.
constexpr uint64_t kMostRelocated = 64 * kMiB;
constexpr uint64_t kMostSearched = 8 * kMiB;

template <typename Record>
std::vector<Record> RecordsIn(std::string_view bytes) {
  std::vector<Record> records;
  for (; bytes.size() >= sizeof(Record); bytes.remove_prefix(sizeof(Record)))
    records.push_back(Load<Record>(&bytes.front()));
  return records;
}

class LoadedFile {
 public:
  explicit LoadedFile(const ElfFile& file) : file_(file) {
    const std::string head = Read(0, kHeadBytes);
    if (head.size() < sizeof(Elf64_Ehdr) || !head.starts_with(ELFMAG) ||
        head[EI_CLASS] != ELFCLASS64)
      return;
    const auto header = Load<Elf64_Ehdr>(head.data());
    segments_ = RecordsIn<Elf64_Phdr>(
        Read(header.e_phoff, std::min<uint64_t>(header.e_phnum * sizeof(Elf64_Phdr), kHeadBytes)));
  }

  std::vector<std::string> Predict() {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_GNU_RELRO)
        Expect(segment.p_offset, segment.p_filesz, kMostRelocated);
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        Expect(segment.p_offset, segment.p_filesz, kMostSearched);
    }
    std::vector<std::string> needed;
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_INTERP && needed.empty()) needed.push_back(NameAt(segment.p_offset));
    }
    const auto dynamic = std::ranges::find(segments_, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (dynamic == segments_.end()) return needed;

    std::map<int64_t, uint64_t> values;
    std::vector<uint64_t> names;
    for (const Elf64_Dyn& entry : RecordsIn<Elf64_Dyn>(
             Read(dynamic->p_offset, std::min(dynamic->p_filesz, kLargestDynamicSection)))) {
      values.emplace(entry.d_tag, entry.d_un.d_val);
      if (entry.d_tag == DT_NEEDED && names.size() < kMaxNeededLibraries)
        names.push_back(entry.d_un.d_val);
    }
    // The tables of symbols state no size, but lie between the hash table and the strings.
    const uint64_t strings = OffsetOf(values[DT_STRTAB]);
    const uint64_t hashes = OffsetOf(values[DT_GNU_HASH]);
    Expect(hashes, strings - std::min(strings, hashes), kMostSearched);
    Expect(strings, values[DT_STRSZ], kMostSearched);
    Expect(OffsetOf(values[DT_RELA]), values[DT_RELASZ], kMostRelocated);
    Expect(OffsetOf(values[DT_JMPREL]), values[DT_PLTRELSZ], kMostRelocated);
    for (const uint64_t name : names) needed.push_back(NameAt(strings + name));
    return needed;
  }

 private:
  std::string Read(uint64_t offset, uint64_t size) const {
    return offset < file_.size && size > 0
               ? file_.read({offset, std::min(size, file_.size - offset)})
               : "";
  }

  void Expect(uint64_t offset, uint64_t size, uint64_t most) const {
    if (offset < file_.size && size > 0)
      file_.expect({offset, std::min({size, most, file_.size - offset})});
  }

  std::string NameAt(uint64_t offset) const {
    std::string path = Read(offset, kLongestLibraryName);
    path.resize(std::min(path.size(), path.find('\0')));
    return path.substr(path.rfind('/') + 1);
  }

  // Returns the file's size if nothing of the file is loaded at `address`.
  uint64_t OffsetOf(uint64_t address) const {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
        return segment.p_offset + address - segment.p_vaddr;
    }
    return file_.size;
  }

  const ElfFile& file_;
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace

std::vector<std::string> PredictLoading(const ElfFile& file) { return LoadedFile(file).Predict(); }

}  // namespace dsec

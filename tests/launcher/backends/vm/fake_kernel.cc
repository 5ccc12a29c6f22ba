#include "tests/launcher/backends/vm/fake_kernel.h"

#include <archive.h>
#include <archive_entry.h>
#include <elf.h>

#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

using Archive = std::unique_ptr<archive, decltype(&archive_free)>;
using namespace std::string_literals;

constexpr Elf64_Ehdr kElfHeader = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64},
                                   .e_machine = EM_X86_64};

template <typename T>
void Store(std::string& bytes, size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

void Put(const Path& path, std::string_view content) {
  MakeDirectories(path.parent_path());
  WriteFile(path, content);
}

}  // namespace

std::string Compress(std::string_view bytes, const std::string& filter) {
  std::string out(bytes.size() + 1024, '\0');
  size_t used = 0;
  const Archive writer(archive_write_new(), archive_free);
  archive_write_add_filter_by_name(writer.get(), filter.c_str());
  archive_write_set_format_raw(writer.get());
  archive_write_open_memory(writer.get(), out.data(), out.size(), &used);
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                            archive_entry_free);
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_write_header(writer.get(), entry.get());
  archive_write_data(writer.get(), bytes.data(), bytes.size());
  if (archive_write_close(writer.get()) != ARCHIVE_OK) Fail("cannot compress with {}", filter);
  out.resize(used);
  return out;
}

std::string FakeModule(const std::string& depends) {
  // One section serves both as the table of names and as .modinfo.
  const std::string content = ".modinfo\0license=GPL\0depends="s + depends + '\0';
  Elf64_Ehdr header = kElfHeader;
  header.e_shoff = sizeof header;
  header.e_shnum = 1;
  std::string file;
  Append(file, header);
  Append(file,
         Elf64_Shdr{.sh_offset = sizeof header + sizeof(Elf64_Shdr), .sh_size = content.size()});
  return file + content;
}

std::string FakeVmlinux(bool has_pvh_entry) {
  std::string notes;
  for (const uint32_t type : {6, has_pvh_entry ? 18 : 7}) {
    Append(notes, Elf64_Nhdr{.n_namesz = 4, .n_descsz = 5, .n_type = type});
    notes += "Xen\0linux\0\0\0"s;
  }
  Elf64_Ehdr header = kElfHeader;
  header.e_phoff = sizeof header;
  header.e_phnum = 1;
  std::string file;
  Append(file, header);
  Append(file, Elf64_Phdr{.p_type = PT_NOTE,
                          .p_offset = sizeof header + sizeof(Elf64_Phdr),
                          .p_filesz = notes.size()});
  return file + notes;
}

std::string FakeBzImage(const std::string& release, const std::string& payload) {
  const std::string version = release + " (someone@somewhere) #1 SMP";
  std::string image(1024, '\0');
  Store<uint8_t>(image, 0x1F1, 1);
  image.replace(0x202, 4, "HdrS");
  Store<uint16_t>(image, 0x20E, 0x100);
  image.replace(0x300, version.size(), version);
  Store(image, 0x24C, static_cast<uint32_t>(payload.size()));
  return image + payload;
}

void FakeKernel::WriteTo(const Path& tree) const {
  Put(tree / ("boot/vmlinuz-" + release), FakeBzImage(release, payload));
  Put(tree / ("boot/config-" + release), config);
  const Path directory = tree / modules_parent / release;
  std::string list;
  for (const std::string& name : built_in) list += "kernel/" + name + ".ko\n";
  Put(directory / "modules.builtin", list);
  list.clear();
  for (const auto& [file, content] : modules) {
    Put(directory / "kernel" / file, content);
    list += "kernel/" + file.substr(0, file.find('.')) + ".ko\n";
  }
  Put(directory / "modules.order", list);
}

Path MakeDeb(const Path& directory, const Path& tree, const std::string& name,
             const std::string& version, const std::string& depends) {
  Put(tree / "DEBIAN/control",
      fmt::format("Package: {}\nVersion: {}\nArchitecture: all\nMaintainer: none\nDepends: {}\n"
                  "Description: none\n",
                  name, version, depends));
  Path deb = directory / fmt::format("{}_{}.deb", name, version);
  const CommandResult result = RunCommand({"dpkg-deb", "--nocheck", "--build", tree, deb});
  if (result.status != 0) Fail("cannot make {}: {}", deb.native(), result.err);
  return deb;
}

std::map<std::string, CpioEntry> ReadCpio(const Path& path) {
  const Archive reader(archive_read_new(), archive_free);
  archive_read_support_format_cpio(reader.get());
  archive_read_open_filename(reader.get(), path.c_str(), 4096);
  std::map<std::string, CpioEntry> entries;
  archive_entry* entry = nullptr;
  int status = ARCHIVE_OK;
  while ((status = archive_read_next_header(reader.get(), &entry)) == ARCHIVE_OK) {
    std::string content(archive_entry_size(entry), '\0');
    archive_read_data(reader.get(), content.data(), content.size());
    entries[archive_entry_pathname(entry)] = {archive_entry_mode(entry), archive_entry_rdev(entry),
                                              content};
  }
  if (status != ARCHIVE_EOF) Fail("{} is not a whole cpio archive", path.native());
  return entries;
}

std::vector<std::string> ModulesIn(const Path& initramfs) {
  std::vector<std::string> names;
  for (const auto& [path, entry] : ReadCpio(initramfs)) {
    if (path.starts_with("modules/")) names.push_back(Path(path).filename());
  }
  return names;
}

}  // namespace dsec

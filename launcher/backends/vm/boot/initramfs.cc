#include "launcher/backends/vm/boot/initramfs.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <memory>

#include "base/error.h"

namespace dsec {
namespace {

class CpioWriter {
 public:
  CpioWriter() {
    Require(archive_write_set_format_cpio_newc(archive_.get()));
    Require(archive_write_set_bytes_per_block(archive_.get(), 0));
    const auto append = [](archive*, void* bytes, const void* data, size_t size) {
      const bool fits = BestEffort(
          [&] { static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size); });
      return fits ? static_cast<la_ssize_t>(size) : -1;
    };
    Require(archive_write_open(archive_.get(), &bytes_, nullptr, append, nullptr));
  }

  void Add(const std::string& path, mode_t mode, std::string_view content = {}, dev_t device = 0) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), mode);
    archive_entry_set_nlink(entry.get(), 1);
    archive_entry_set_rdev(entry.get(), device);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    Require(archive_write_header(archive_.get(), entry.get()));
    if (content.empty()) return;
    Require(archive_write_data(archive_.get(), content.data(), content.size()));
  }

  std::string Finish() {
    Require(archive_write_close(archive_.get()));
    return std::move(bytes_);
  }

 private:
  void Require(la_ssize_t result) const {
    if (result >= 0) return;
    const char* text = archive_error_string(archive_.get());
    Fail("cannot make an initramfs: {}", text != nullptr ? text : "out of memory");
  }

  std::string bytes_;
  std::unique_ptr<archive, decltype(&archive_free)> archive_{archive_write_new(), archive_free};
};

}  // namespace

std::string MakeInitramfs(std::string_view init, const std::vector<KernelModule>& modules,
                          const std::vector<KernelModule>& engine_modules) {
  CpioWriter cpio;
  cpio.Add("dev", S_IFDIR | 0755);
  cpio.Add("dev/console", S_IFCHR | 0600, {}, makedev(5, 1));
  cpio.Add("init", S_IFREG | 0755, init);
  for (const auto& [folder, list] : {std::pair("modules", &modules), {"engine", &engine_modules}}) {
    cpio.Add(folder, S_IFDIR | 0755);
    for (size_t index = 0; const KernelModule& module : *list)
      cpio.Add(fmt::format("{}/{:02}-{}.ko", folder, index++, module.name), S_IFREG | 0644,
               module.bytes);
  }
  return cpio.Finish();
}

}  // namespace dsec

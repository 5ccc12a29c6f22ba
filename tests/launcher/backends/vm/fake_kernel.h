// Files in the formats of a kernel's, with nothing in them that could run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// `filter` is libarchive's name, such as "xz".
std::string Compress(std::string_view bytes, const std::string& filter);

// `depends` has names between commas.
std::string FakeModule(const std::string& depends = "");
std::string FakeVmlinux(bool has_pvh_entry);
std::string FakeBzImage(const std::string& release, const std::string& payload = "");

struct FakeKernel {
  std::string release = "6.1.0-9-fake";
  std::string payload;
  std::string config = "#\nCONFIG_FS_DAX=y\n";
  Path modules_parent = "lib/modules";
  std::vector<std::string> built_in = {"ext4", "virtio_console", "virtio_net", "virtio_pci"};
  // By the file's name.
  std::map<std::string, std::string> modules = {
      {"erofs.ko", FakeModule("libcrc32c")},
      {"libcrc32c.ko", FakeModule()},
      {"libnvdimm.ko", FakeModule()},
      {"nd_pmem.ko", FakeModule("libnvdimm")},
      {"overlay.ko", FakeModule()},
      {"sound.ko", "never read"},
      {"virtio-ring.ko", FakeModule()},
      {"virtio_blk.ko", FakeModule("virtio_ring")},
      {"virtio_pmem.ko", FakeModule("libnvdimm,virtio-ring")}};

  void WriteTo(const Path& tree) const;
};

// Packs `tree` as DIRECTORY/NAME_VERSION.deb.
Path MakeDeb(const Path& directory, const Path& tree, const std::string& name,
             const std::string& version = "1", const std::string& depends = "");

struct CpioEntry {
  mode_t mode = 0;
  dev_t device = 0;
  std::string content;
};
std::map<std::string, CpioEntry> ReadCpio(const Path& path);
// The names under /modules, sorted.
std::vector<std::string> ModulesIn(const Path& initramfs);

}  // namespace dsec

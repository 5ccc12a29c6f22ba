#include "launcher/backends/vm/boot/kernel.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/backends/vm/boot/kernel_image.h"

namespace dsec {
namespace {

// Each of these limits is many times what distributions have.
constexpr size_t kMaxBootEntries = 1000;
constexpr size_t kLargestImage = 128 * kMiB;
constexpr size_t kLargestConfig = 2 * kMiB;

// What Docker needs for its bridge networks, with either kind of iptables or with nftables.
constexpr const char* kEngineDrivers[] = {"veth",           "br_netfilter", "nf_conntrack_netlink",
                                          "nft_chain_nat",  "nft_compat",   "nft_ct",
                                          "nft_fib_ipv4",   "nft_masq",     "nft_nat",
                                          "iptable_filter", "iptable_nat",  "iptable_raw",
                                          "xt_MASQUERADE",  "xt_addrtype",  "xt_conntrack",
                                          "xt_nat",         "xt_tcpudp"};

Kernel ReadKernel(const UntrustedTree& tree, const Path& image, const std::string& release) {
  // Options that are not modules appear only in the kernel's configuration file.
  const std::string config = tree.Read("/boot/config-" + release, kLargestConfig).value_or("");
  const auto has_option = [&](const char* option) {
    return config.find(fmt::format("\nCONFIG_{}=y\n", option)) != std::string::npos;
  };
  Kernel kernel{.release = release, .has_damon_reclaim = has_option("DAMON_RECLAIM")};

  DriverSet drivers(tree, release);
  // EROFS and ext4 request this module at run time, so no dependency lists it. Newer kernels do not
  // need it.
  drivers.AddIfPresent({"crc32c_generic"});
  drivers.Require(
      {"virtio_pci", "virtio_console", "virtio_blk", "virtio_net", "erofs", "overlay", "ext4"});
  drivers.AddIfPresent({"virtio_balloon"});
  kernel.has_pmem = has_option("FS_DAX") && drivers.AddIfPresent({"nd_pmem", "virtio_pmem"});
  const size_t needed = drivers.count();
  for (const char* driver : kEngineDrivers) drivers.AddIfPresent({driver});
  kernel.modules = drivers.TakeModules();
  std::move(kernel.modules.begin() + static_cast<ptrdiff_t>(needed), kernel.modules.end(),
            std::back_inserter(kernel.engine_modules));
  kernel.modules.resize(needed);
  kernel.image = tree.Read(image, kLargestImage).value_or("");
  return kernel;
}

}  // namespace

std::optional<Kernel> ReadNewestKernel(int directory) {
  const UntrustedTree tree(directory);
  std::vector<std::string> names = tree.List("/boot", kMaxBootEntries);
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("vmlinuz-"); });
  if (names.empty()) return std::nullopt;
  std::ranges::sort(names, [](const std::string& one, const std::string& other) {
    return strverscmp(one.c_str(), other.c_str()) > 0;
  });

  for (const std::string& name : names) {
    const Path path = "/boot/" + name;
    const Fd file = tree.OpenFile(path);
    if (!file) continue;
    std::string start(kBzImageSetupBytes, '\0');
    start.resize(ReadUpTo(file.get(), start, Printable(path.native())));
    // Skip files that are not kernels: signatures and checksums are also named vmlinuz-*.
    const std::optional<std::string> release = ReleaseOfBzImage(start);
    if (!release) continue;
    try {
      return ReadKernel(tree, path, *release);
    } catch (const Error& error) {
      throw error.Within("cannot boot the kernel " + *release);
    }
  }
  Fail("/boot/{} is not a Linux kernel for x86-64", Printable(names.front()));
}

}  // namespace dsec

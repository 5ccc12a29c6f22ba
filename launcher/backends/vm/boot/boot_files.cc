#include "launcher/backends/vm/boot/boot_files.h"

#include <functional>

#include "base/error.h"
#include "base/files.h"
#include "launcher/backends/vm/boot/boot_cache.h"
#include "launcher/backends/vm/boot/kernel_image.h"
#include "launcher/backends/vm/boot/kernel_package.h"
#include "launcher/backends/vm/boot/records/boot_checks.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// The caller must hold the lock from LockForMaking() for the node's kernel.
std::string PrepareNodesKernel(const BootCache& cache, const std::optional<std::string>& source) {
  RequireVmArchitecture();
  const Path unpacking = cache.directory() / "unpacking";
  MakeDirectories(unpacking, 0700);
  // Remove what a killed process left. This may fail, since its children may still be writing
  // there.
  BestEffort([&] { EmptyDirectory(unpacking); });
  const TemporaryDirectory scratch(unpacking);
  Kernel kernel =
      source ? ReadPackagedKernel(*source, scratch.path()) : ReadDefaultKernel(scratch.path());
  if (std::optional<std::string> elf = BootableElfOf(kernel.image)) kernel.image = std::move(*elf);
  std::string release = kernel.release;
  cache.Save(kNodesKernel, std::move(kernel));
  return release;
}

// Calls `make` unless `find` finds the files. Among concurrent callers, only one calls `make`.
BootFiles FindOrMake(const BootCache& cache, const std::string& name,
                     const std::function<std::optional<BootFiles>()>& find,
                     const std::function<void()>& make) {
  if (std::optional<BootFiles> files = find()) return *files;
  const Cleanup lock = cache.LockForMaking(name);
  if (std::optional<BootFiles> files = find()) return *files;
  make();
  if (std::optional<BootFiles> files = find()) return *files;
  Fail("the kernel that was just saved in {} has disappeared", cache.directory().native());
}

}  // namespace

std::string PrepareGuestKernel(const Path& directory, const std::optional<std::string>& source) {
  const BootCache cache(directory);
  const Cleanup lock = cache.LockForMaking(kNodesKernel);
  return PrepareNodesKernel(cache, source);
}

BootFiles NodeBootFiles(const BootFileOptions& options) {
  const BootCache cache(options.directory);
  const MappedFile agent(options.agent_program);
  const auto find = [&] {
    try {
      return cache.Find(kNodesKernel, agent.bytes());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDamaged) throw;
      // Do not repair this automatically: the user may have chosen a kernel other than the default.
      Fail(ErrorKind::kDamaged, "{}; run: dsec prepare-vm", error.what());
    }
  };
  return FindOrMake(cache, kNodesKernel, find, [&] { PrepareNodesKernel(cache, std::nullopt); });
}

std::optional<BootFiles> EnvironmentBootFiles(const BootFileOptions& options, int tree,
                                              const std::string& tree_id) {
  const BootCache cache(options.directory);
  const MappedFile agent(options.agent_program);
  const std::string name = fmt::format("tree-{}.json", Sha256(tree_id).Hex());
  const auto find = [&]() -> std::optional<BootFiles> {
    try {
      return cache.Find(name, agent.bytes());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDamaged) throw;
      return std::nullopt;
    }
  };
  const auto read = [&] {
    try {
      return ReadNewestKernel(tree);
    } catch (const Error& error) {
      // Unless a system call failed, the fault lies with the user's environment.
      if (error.kind() != ErrorKind::kFailed || error.error_number() != 0) throw;
      throw Error(ErrorKind::kUsage, error.what());
    }
  };
  BootFiles files = FindOrMake(cache, name, find, [&] { cache.Save(name, read()); });
  if (files.release.empty()) return std::nullopt;
  return files;
}

}  // namespace dsec

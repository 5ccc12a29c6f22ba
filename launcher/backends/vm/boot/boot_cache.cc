#include "launcher/backends/vm/boot/boot_cache.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "launcher/backends/vm/boot/initramfs.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

constexpr std::chrono::days kKeepUnused(7);
constexpr std::chrono::days kBetweenSweeps(1);
// This lock guards the files and records. Its modification time is the time of the last sweep.
constexpr const char* kFilesLock = "files.lock";
// Increase this whenever the output of MakeInitramfs() changes.
constexpr int kInitramfsVersion = 2;

Cleanup Lock(const Path& path) {
  const auto file = std::make_shared<Fd>(Open(path, O_RDWR | O_CREAT, 0600));
  Check(TEMP_FAILURE_RETRY(flock(file->get(), LOCK_EX)), "cannot lock {}", path.native());
  // Unlock explicitly: closing is not enough while a forked child has a copy of the descriptor.
  return Cleanup([file] { flock(file->get(), LOCK_UN); });
}

// Returns whether the file exists.
bool MarkUsed(const Path& path) { return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0; }

bool IsOlderThan(const Path& path, std::chrono::days age) {
  return std::filesystem::last_write_time(path) < std::chrono::file_clock::now() - age;
}

}  // namespace

// The cache has a subdirectory of its own, so that the sweep never removes the user's other files.
BootCache::BootCache(const Path& directory)
    : directory_(std::filesystem::absolute(directory) / kKernelsFolder) {
  for (const Path& path : {directory_.parent_path(), directory_}) {
    if (std::filesystem::exists(path)) continue;
    MakeDirectories(path);
    Check(chmod(path.c_str(), 0755), "cannot make {} readable by all users", path.native());
  }
}

Cleanup BootCache::LockForMaking(const std::string& name) const {
  const Path path = directory_ / (name + ".lock");
  MarkUsed(path);
  return Lock(path);
}

void BootCache::Save(const std::string& name, const std::optional<Kernel>& kernel) const {
  const Cleanup lock = Lock(directory_ / kFilesLock);
  KernelRecord record;
  if (kernel) {
    record = {.release = kernel->release,
              .image = WriteByDigest(kernel->image),
              .has_pmem = kernel->has_pmem,
              .has_damon_reclaim = kernel->has_damon_reclaim};
    for (const KernelModule& module : kernel->modules) {
      record.modules.emplace_back(module.name, WriteByDigest(module.bytes));
    }
    for (const KernelModule& module : kernel->engine_modules) {
      record.engine_modules.emplace_back(module.name, WriteByDigest(module.bytes));
    }
  }
  Write(name, record.Encode());
}

std::optional<BootFiles> BootCache::Find(const std::string& name, std::string_view agent) const {
  const std::string agent_digest = Sha256(agent).Hex();
  const Cleanup lock = Lock(directory_ / kFilesLock);
  const std::optional<KernelRecord> record = ReadKernelRecord(directory_ / name);
  if (!record) return std::nullopt;
  MarkUsed(directory_ / name);
  if (record->release.empty()) return BootFiles();
  for (const std::string& file : record->Files()) MarkUsed(directory_ / file);

  const std::string id =
      Sha256(fmt::format("{} {} {}", kInitramfsVersion, agent_digest, record->Encode())).Hex();
  const std::string initramfs = id + ".cpio";
  if (!MarkUsed(directory_ / initramfs)) {
    const auto read = [this](const auto& listed) {
      std::vector<KernelModule> modules;
      modules.reserve(listed.size());
      for (const auto& [module, file] : listed) modules.push_back({module, ReadByDigest(file)});
      return modules;
    };
    Write(initramfs, MakeInitramfs(agent, read(record->modules), read(record->engine_modules)));
  }
  BestEffort([this] { RemoveUnused(); });
  return BootFiles{.kernel = directory_ / record->image,
                   .initramfs = directory_ / initramfs,
                   .id = id,
                   .can_use_dax = record->CanUseDax(),
                   .has_damon_reclaim = record->has_damon_reclaim,
                   .release = record->release};
}

// The file is synced, because QEMU does not verify what it boots.
void BootCache::Write(const std::string& name, std::string_view bytes) const {
  const Path path = directory_ / name;
  const Path part = directory_ / "part";
  const Cleanup remove([&] { unlink(part.c_str()); });
  const Fd file = Open(part, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  WriteAll(file.get(), bytes, path.native());
  Check(fchmod(file.get(), 0644), "cannot write {}", path.native());
  Check(fsync(file.get()), "cannot write {}", path.native());
  Check(rename(part.c_str(), path.c_str()), "cannot write {}", path.native());
}

// An intact copy is not rewritten, so that the guests which map the file keep sharing its pages.
std::string BootCache::WriteByDigest(std::string_view bytes) const {
  std::string name = Sha256(bytes).Hex();
  if (!MarkUsed(directory_ / name) || MappedFile(directory_ / name).bytes() != bytes) {
    Write(name, bytes);
  }
  return name;
}

std::string BootCache::ReadByDigest(const std::string& name) const {
  std::string bytes = ReadFile(directory_ / name);
  if (Sha256(bytes).Hex() != name) {
    Fail(ErrorKind::kDamaged, "{} is damaged", (directory_ / name).native());
  }
  return bytes;
}

void BootCache::RemoveUnused() const {
  if (!IsOlderThan(directory_ / kFilesLock, kBetweenSweeps)) return;
  MarkUsed(directory_ / kFilesLock);
  std::set<std::string> kept = {kNodesKernel};
  if (const std::optional<KernelRecord> record = ReadKernelRecord(directory_ / kNodesKernel)) {
    for (std::string& file : record->Files()) kept.insert(std::move(file));
  }
  for (const std::string& name : ListDirectory(directory_)) {
    if (!kept.contains(name) && IsOlderThan(directory_ / name, kKeepUnused)) {
      RemoveTree(directory_ / name);
    }
  }
}

}  // namespace dsec

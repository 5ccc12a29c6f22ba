#include "launcher/backends/vm/boot/drivers.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/backends/vm/boot/decompress.h"
#include "launcher/backends/vm/boot/elf.h"

namespace dsec {
namespace {

// Each of these limits is many times what Debian's generic kernel needs.
constexpr size_t kLargestList = 2 * kMiB;
constexpr size_t kMaxModuleBytes = 64 * kMiB;
constexpr size_t kMaxDependencyDepth = 16;
// A module's file name in the initramfs gives its load order in two digits.
constexpr size_t kMaxModules = 99;

// The kernel treats "-" and "_" in module names as the same.
std::string CanonicalName(std::string_view name) {
  std::string canonical(name);
  std::ranges::replace(canonical, '-', '_');
  return canonical;
}

// Reads lines like "kernel/fs/erofs/erofs.ko".
std::map<std::string, std::string> PathsByName(std::string_view list) {
  std::map<std::string, std::string> paths;
  for (const std::string_view line : Split(list, '\n')) {
    if (line.ends_with(".ko")) paths.emplace(CanonicalName(Path(line).stem().native()), line);
  }
  return paths;
}

std::vector<std::string> DependenciesOf(std::string_view module) {
  constexpr std::string_view kKey = "depends=";
  const std::string_view fields = ElfSection(module, ".modinfo");
  if (fields.size() > kLargestList)
    Fail("the .modinfo section is larger than {} bytes", kLargestList);
  std::vector<std::string> names;
  for (const std::string_view field : Split(fields, '\0')) {
    if (!field.starts_with(kKey)) continue;
    for (const std::string_view name : Split(field.substr(kKey.size()), ',')) {
      if (!name.empty()) names.push_back(CanonicalName(name));
    }
  }
  return names;
}

}  // namespace

DriverSet::DriverSet(const UntrustedTree& tree, const std::string& release) : tree_(tree) {
  for (const char* parent : {"/lib/modules", "/usr/lib/modules"}) {
    directory_ = Path(parent) / release;
    const auto built_in = tree.Read(directory_ / "modules.builtin", kLargestList);
    if (!built_in) continue;
    for (const auto& [name, path] : PathsByName(*built_in)) built_in_.insert(name);
    paths_ = PathsByName(tree.Read(directory_ / "modules.order", kLargestList).value_or(""));
    return;
  }
  Fail("there is no /lib/modules/{}/modules.builtin; add the kernel's modules", release);
}

void DriverSet::Require(const std::vector<std::string>& drivers) {
  for (const std::string& driver : drivers) Add(driver, 0);
}

bool DriverSet::AddIfPresent(const std::vector<std::string>& drivers) {
  const size_t before = modules_.size();
  try {
    Require(drivers);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound) throw;
    modules_.resize(before);
    return false;
  }
}

void DriverSet::Add(const std::string& name, size_t depth) {
  if (built_in_.contains(name) || std::ranges::count(modules_, name, &KernelModule::name) > 0) {
    return;
  }
  if (depth > kMaxDependencyDepth)
    Fail("the dependencies of the module {} have no end: they are circular or nested too deeply",
         Printable(name));
  std::string bytes = ReadModule(name);
  std::vector<std::string> dependencies;
  try {
    bytes = DecompressUpTo(bytes, kMaxModuleBytes - bytes_read_);
    bytes_read_ += bytes.size();
    dependencies = DependenciesOf(bytes);
  } catch (const Error& error) {
    throw error.Within("the module " + Printable(name));
  }
  for (const std::string& dependency : dependencies) Add(dependency, depth + 1);
  if (modules_.size() == kMaxModules) Fail("the kernel needs more than {} modules", kMaxModules);
  modules_.push_back({name, std::move(bytes)});
}

std::string DriverSet::ReadModule(const std::string& name) {
  if (const auto listed = paths_.find(name); listed != paths_.end()) {
    for (const char* suffix : {"", ".xz", ".zst", ".gz"}) {
      auto bytes = tree_.Read(directory_ / (listed->second + suffix), kMaxModuleBytes);
      if (bytes) return std::move(*bytes);
    }
  }
  Fail(ErrorKind::kNotFound,
       "it lacks the driver {}, which is neither built in nor in {}; choose a kernel that has it, "
       "such as Debian's",
       Printable(name), directory_.native());
}

}  // namespace dsec

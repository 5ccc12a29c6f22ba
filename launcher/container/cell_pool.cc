#include "launcher/container/cell_pool.h"

#include "base/files.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

constexpr size_t kCleaners = 32;
constexpr Duration kCellExpiry = std::chrono::minutes(10);

// Several nodes may share a machine.
std::string CgroupName(const Path& directory) {
  return fmt::format("dsec-{:08x}", Checksum(directory.native()) & UINT32_MAX);
}

}  // namespace

CellPool::CellPool(Options options, agent::Switchboard& switchboard)
    : options_(std::move(options)),
      switchboard_(switchboard),
      cgroups_(CgroupName(options_.directory), options_.cgroup_parent, kFirstHostId),
      spawner_(options_.agent_program, cgroups_.agents()),
      ready_(options_.size, kCellExpiry),
      cleaners_(kCleaners) {
  MakeDirectories(directory_, 0700);
}

std::unique_ptr<Cell> CellPool::Take() {
  const auto make = [this] {
    const std::string name = RandomHex(8);
    return std::make_unique<Cell>(directory_ / name, cgroups_.paths().Child(name), spawner_,
                                  options_.usual_limits);
  };
  std::unique_ptr<Cell> cell = ready_.Take("", make);
  return cell->ended() ? make() : std::move(cell);
}

std::unique_ptr<Cell> CellPool::Adopt(const std::string& name) {
  adopted_.insert(name);
  return std::make_unique<Cell>(directory_ / name, switchboard_);
}

void CellPool::RemoveAbandoned() { RemoveAllBut(directory_, std::exchange(adopted_, {})); }

void CellPool::RemoveAllBut(const Path& directory, const std::set<std::string>& names) {
  for (const std::string& name : ListDirectory(directory)) {
    if (names.contains(name)) continue;
    cleaners_.Run([this, path = directory / name] {
      BestEffort([&] {
        if (path.parent_path() == directory_) const Cell abandoned(path, switchboard_);
        RemoveTree(path);
      });
    });
  }
}

void CellPool::Retire() {
  ready_.Close();
  cleaners_.AwaitIdle();
  cgroups_.RemoveIfEmpty();
}

}  // namespace dsec

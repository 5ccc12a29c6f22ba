#include "launcher/backends/container/container_pool.h"

#include "base/files.h"
#include "launcher/container/protocol.h"

namespace dsec {
namespace {

constexpr size_t kCleaners = 32;
constexpr Duration kPoolExpiry = std::chrono::minutes(10);

// The name depends on the server's directory, because several nodes may share a machine.
std::string CgroupName(const Path& directory) {
  return fmt::format("dsec-{:08x}", Checksum(directory.native()) & UINT32_MAX);
}

}  // namespace

ContainerPool::ContainerPool(Options options, agent::ClientPoller& poller)
    : options_(std::move(options)),
      poller_(poller),
      cgroups_(CgroupName(options_.directory), options_.cgroup_parent, kFirstHostId),
      spawner_(options_.agent_program, cgroups_.agents()),
      ready_(options_.size, kPoolExpiry),
      cleaners_(kCleaners) {
  MakeDirectories(directory_, 0700);
}

std::unique_ptr<Container> ContainerPool::Take() {
  const auto make = [this] {
    const std::string name = RandomHex(8);
    return std::make_unique<Container>(directory_ / name, cgroups_.paths().Child(name), spawner_,
                                       options_.default_limits);
  };
  std::unique_ptr<Container> container = ready_.Take("", make);
  return container->ended() ? make() : std::move(container);
}

std::unique_ptr<Container> ContainerPool::Adopt(const std::string& name) {
  adopted_.insert(name);
  return std::make_unique<Container>(directory_ / name, poller_);
}

void ContainerPool::RemoveAbandoned() { RemoveAllBut(directory_, std::exchange(adopted_, {})); }

void ContainerPool::RemoveAllBut(const Path& directory, const std::set<std::string>& names) {
  for (const std::string& name : ListDirectory(directory)) {
    if (names.contains(name)) continue;
    cleaners_.Run([this, path = directory / name] {
      BestEffort([&] {
        if (path.parent_path() == directory_) const Container abandoned(path, poller_);
        RemoveTree(path);
      });
    });
  }
}

void ContainerPool::Shutdown() {
  ready_.Close();
  cleaners_.AwaitIdle();
  cgroups_.RemoveIfEmpty();
}

}  // namespace dsec

#include "launcher/backends/container/backend.h"

#include <sys/mount.h>

#include "base/files.h"
#include "launcher/container/file_tree.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

constexpr Duration kDiskPoolExpiry = std::chrono::minutes(10);

constexpr const char* kExportedNetworkFiles = "etc";

struct MachineRecord {
  static constexpr ObjectType kType{"cm", "record of a sandbox's container"};
  std::string container;
  std::string image;
  int loop = -1;
  std::string lease;
  static void Fields(auto& self, auto& visit) {
    visit(self.container, self.image, self.loop, self.lease);
  }
};

}  // namespace

class ContainerBackend::ContainerMachine : public Machine {
 public:
  ContainerMachine(ContainerBackend& backend, std::unique_ptr<Container> container,
                   std::unique_ptr<Disk> disk, const MachineSpec& spec)
      : backend_(backend),
        layers_(spec.environment.layers),
        disk_kind_(std::to_string(spec.limits.disk_bytes)),
        settings_(spec.system),
        container_(std::move(container)),
        disk_(std::move(disk)) {
    settings_.inherited_files.clear();
  }

  ~ContainerMachine() override {
    disk_watch_ = {};
    BestEffort([this] {
      backend_.containers_.cleaners().Run([&disks = backend_.disks_, kind = disk_kind_,
                                           container = container_.release(),
                                           disk = disk_.release()] {
        std::unique_ptr<Disk> owned(disk);
        delete container;
        if (owned && owned->Wipe()) disks.Return(kind, std::move(owned));
      });
    });
  }

  void Start(const MachineSpec& spec) {
    const Fd disk = disk_->NewMount();
    MountOptions options = backend_.layers_.usual();
    options.environment = spec.environment.names;
    options.user = "the sandbox in container " + container_->name();
    options.disk = disk.get();
    options.attributes = MOUNT_ATTR_NODEV;
    options.owners = container_->owners();
    options.profile_from = spec.profile_from;
    options.record = spec.record_profile;
    EnvironmentMount mount(options);
    container_->Start([&](const Path& place) { mount.AttachAt(place); }, spec.system, spec.limits,
                      spec.cpu_class, backend_.poller_);
    SetLeaseAndGuardDisk(mount.Release());
    if (!spec.network.IsNone()) SetNetwork(spec.network);
  }
  // Records the lease on the layers, and has the disk guard watch the disk. The container must have
  // been started, by this server or an earlier one.
  void SetLeaseAndGuardDisk(std::string lease) {
    lease_ = std::move(lease);
    if (!disk_ || container_->ended()) return;
    disk_watch_ = backend_.guard_.Watch({disk_->image(),
                                         [this] { return container_->cgroup().UnwrittenBytes(); },
                                         [this](const std::string& reason) {
                                           agent()->Close(reason);
                                           container_->cgroup().KillAll();
                                         }});
  }

  std::string Record() const override {
    return EncodeMachineRecord(
        MachineRecord{container_->name(), disk_->image().filename(), disk_->loop(), lease_});
  }
  std::shared_ptr<agent::Client> agent() const override { return container_->agent(); }

  ReadReport CheckReads(const ReadPeriod& period) const override {
    return backend_.layers_.CheckReads(lease_, layers_, container_->pid_namespace(), period);
  }

  Path FindCgroup() const override {
    return agent()->lost() ? "" : container_->cgroup().paths().unified;
  }

  void CheckDiskAndNetwork() const override {
    if (disk_) disk_->CheckWrites();
    container_->CheckNetwork();
  }

  bool IsWithinMemoryLimit() const override { return !container_->cgroup().HasMetMemoryLimit(); }

  Diagnosis Diagnose() const override {
    // After a reboot, the container may no longer have a cgroup.
    if (container_->pid_namespace() != 0) BestEffort([this] { container_->cgroup().KillAll(); });
    return {};
  }

  bool paused() const override { return !agent()->lost() && container_->cgroup().frozen(); }

  void Pause() override {
    Freeze();
    Cleanup resume([this] { Resume(); });
    // Sync before reclaiming memory: dirty pages cannot be dropped, and pages whose write failed
    // must not be.
    disk_->Sync();
    resume.Cancel();
    container_->cgroup().Reclaim();
  }

  void Resume() override {
    container_->cgroup().Thaw();
    agent()->Tell(agent::SetPaused{false});
  }

  void SetNetwork(const NetworkPolicy& policy) override {
    if (paused()) Resume();
    PlaceNameFiles(agent(), settings_, container_->SetNetwork(backend_.networks_, policy));
  }

  void WithWritableLayer(const std::function<void(const WritableLayer&)>& use) override {
    const Cleanup resume = FreezeTemporarily();
    disk_->CheckWrites();
    use({disk_->top(), kUpperOnDisk, MountPointsIn(PathOfFd(disk_->top()) / kUpperOnDisk)});
  }

  std::vector<std::unique_ptr<Machine>> Fork(const MachineSpec& spec, size_t count) override {
    // The original is frozen for one copy of its disk only. The other copies are made from the
    // first.
    const Path first = backend_.NewImagePath();
    const Cleanup discard([&] { RemoveTree(first); });
    MachineSpec copied = spec;
    {
      const Cleanup resume = FreezeTemporarily();
      copied.system.inherited_files = container_->ReadNetworkFiles();
      disk_->Sync();
      CopyImage(disk_->image(), first);
    }
    std::vector<std::unique_ptr<Machine>> copies(count);
    ParallelFor(count, CoreCount(), [&](size_t i) {
      const Path image = backend_.NewImagePath();
      Cleanup discard_copy([&] { RemoveTree(image); });
      count == 1 ? rename(first, image) : CopyImage(first, image);
      discard_copy.Cancel();
      copies[i] = backend_.StartOnCopy(image, copied);
    });
    return copies;
  }

  void Export(const Path& directory) override {
    disk_->Sync();
    create_hard_link(disk_->image(), directory / "disk");
    WriteFile(directory / kExportedNetworkFiles, EncodeFields(container_->ReadNetworkFiles()));
  }

  void PublishProfile() override { backend_.layers_.PublishProfile(lease_); }
  void Kill() override { container_->Kill(); }

 private:
  void Freeze() {
    agent()->Tell(agent::SetPaused{true});
    Cleanup restart_clock([this] { agent()->Tell(agent::SetPaused{false}); });
    container_->cgroup().Freeze();
    restart_clock.Cancel();
  }

  // Keeps the container from writing to its disk while the result lives.
  Cleanup FreezeTemporarily() {
    if (!disk_) Fail("the sandbox has failed, and its disk can no longer be read");
    if (agent()->lost()) container_->Kill();
    if (agent()->lost() || paused()) return {};
    Freeze();
    return Cleanup([this] { Resume(); });
  }

  ContainerBackend& backend_;
  const std::vector<LayerRef> layers_;
  const std::string disk_kind_;
  SystemSettings settings_;
  std::unique_ptr<Container> container_;
  std::unique_ptr<Disk> disk_;
  std::string lease_;
  Cleanup disk_watch_;
};

ContainerBackend::ContainerBackend(const Path& directory, size_t pool_size,
                                   ContainerPool& containers, NodeLayers& layers,
                                   Networks& networks, agent::ClientPoller& poller)
    : disk_directory_(directory / "disks"),
      containers_(containers),
      layers_(layers),
      networks_(networks),
      poller_(poller),
      guard_(disk_directory_),
      disks_(pool_size, kDiskPoolExpiry) {
  MakeDirectories(disk_directory_, 0700);
}

Path ContainerBackend::NewImagePath() const { return disk_directory_ / RandomHex(8); }

std::unique_ptr<Machine> ContainerBackend::StartOn(std::unique_ptr<Disk> disk,
                                                   const MachineSpec& spec) {
  auto machine =
      std::make_unique<ContainerMachine>(*this, containers_.Take(), std::move(disk), spec);
  machine->Start(spec);
  return machine;
}

std::unique_ptr<Machine> ContainerBackend::StartOnCopy(const Path& image, const MachineSpec& spec) {
  auto disk = std::make_unique<Disk>(image);
  // Removing the old work directories frees the space that the new overlay needs, even if the
  // original sandbox has filled its disk.
  disk->RemoveWorkDirectories();
  const bool full = disk->IsFull();
  try {
    return StartOn(std::move(disk), spec);
  } catch (const Error& error) {
    if (!full || error.kind() != ErrorKind::kFailed) throw;
    Fail(ErrorKind::kContent, "the sandbox has filled its disk, so no copy of it can start");
  }
}

std::unique_ptr<Machine> ContainerBackend::Create(const MachineSpec& spec) {
  CheckUlimitsOnThisMachine(spec.system.ulimits);
  const uint64_t bytes = spec.limits.disk_bytes;
  const auto make = [this, bytes] {
    const Path image = NewImagePath();
    Cleanup discard([&] { RemoveTree(image); });
    FormatImage(image, bytes);
    discard.Cancel();
    auto disk = std::make_unique<Disk>(image);
    // The first write to a new disk has to read from the host's disk, so do it while pooling.
    MakeDirectories(PathOfFd(disk->top()) / kUpperOnDisk);
    return disk;
  };
  return StartOn(disks_.Take(std::to_string(bytes), make), spec);
}

std::unique_ptr<Machine> ContainerBackend::Adopt(const std::string& record,
                                                 const MachineSpec& spec) {
  const auto found = DecodeMachineRecord<MachineRecord>(record);
  std::unique_ptr<Container> container = containers_.Adopt(found.container);
  container->ExpectNetwork(spec.network);
  // The filesystem has no journal, so a dead container's disk can be trusted only if it was cleanly
  // unmounted. Such a disk is kept, because the user may still commit it.
  std::unique_ptr<Disk> disk;
  const Path image = disk_directory_ / found.image;
  if (!container->ended() || WasUnmounted(image)) {
    disk = std::make_unique<Disk>(image, found.loop);
    adopted_images_.insert(found.image);
  }
  auto machine =
      std::make_unique<ContainerMachine>(*this, std::move(container), std::move(disk), spec);
  machine->SetLeaseAndGuardDisk(found.lease);
  return machine;
}

std::unique_ptr<Machine> ContainerBackend::Import(const std::string& /*record*/,
                                                  const Path& directory, const MachineSpec& spec) {
  const Path image = NewImagePath();
  rename(directory / "disk", image);
  MachineSpec moved = spec;
  if (const auto files = ReadFileIfExists(directory / kExportedNetworkFiles))
    moved.system.inherited_files = DecodeFields<NetworkFiles>(*files, "sandbox's own files");
  std::unique_ptr<Machine> machine = StartOnCopy(image, moved);
  machine->Pause();
  return machine;
}

void ContainerBackend::RemoveAbandoned() {
  containers_.RemoveAbandoned();
  containers_.RemoveAllBut(disk_directory_, std::exchange(adopted_images_, {}));
}

void ContainerBackend::Shutdown() {
  containers_.Shutdown();
  disks_.Close();
}

}  // namespace dsec

#include "fs/client/environment_mount.h"

#include <unistd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/mount.h"
#include "base/process.h"
#include "fs/client/node_client.h"
#include "fs/client/overlay.h"
#include "layerstore/core/store_address.h"

namespace dsec {

struct EnvironmentMount::State {
  NodeRoot root;
  bool recording = false;
  std::string lease;
  ProcessDefaults defaults;
  std::vector<LayerRef> layers;
  Fd overlay;

  void Mount(NodeClient& client, const MountOptions& options) {
    protocol::Acquire request{.stores = AddressesOf(options.stores),
                              .user = {options.environment, options.user},
                              .driver = options.driver,
                              .linger_milliseconds = options.linger.count(),
                              .command = options.command,
                              .profile_from = options.profile_from,
                              .record = options.record};
    if (options.upper) request.upper = options.upper->native();
    protocol::Acquire::Reply reply = client.Call(request);
    lease = reply.lease;
    defaults = std::move(reply.defaults);
    layers = std::move(reply.layers);

    OverlayPlan plan{.source = SourceInMountTable(options.environment),
                     .layers = client.TakeDescriptors(),
                     .directories = std::move(reply.directories),
                     .scratch = root.scratch() / lease,
                     .attributes = options.attributes,
                     .owners = options.owners};
    if (options.upper) {
      plan.writable = {*options.upper, WorkDirectoryFor(*options.upper, lease), true};
    } else if (options.disk >= 0) {
      const Path upper = PathOfFd(options.disk) / kUpperOnDisk;
      plan.writable = {
          .upper = upper, .work = WorkDirectoryFor(upper, lease), .disk = options.disk};
    } else if (!options.read_only) {
      plan.writable = {plan.scratch / "upper", plan.scratch / "work"};
    }
    overlay = MountOverlay(plan);
    client.Call(protocol::Bind{}, {overlay.get()});
  }

  // Waits for the daemon's clean-up, since until then the daemon may keep the writable layer's disk
  // busy.
  void Drop() {
    overlay.Reset();
    if (lease.empty()) return;
    if (auto client = NodeClient::Find(root)) client->Call(protocol::AwaitRelease{lease});
  }
};

EnvironmentMount::EnvironmentMount(const MountOptions& options)
    : state_(std::make_unique<State>(State{NodeRoot(options.root), options.record})) {
  ParseEnvironment(options.environment);  // Reject an invalid name before starting a daemon.
  if (options.upper && options.read_only) {
    Fail(ErrorKind::kUsage, "a read-only mount has no writable layer; leave out ro or upper");
  }
  if (options.driver == "fuse") {
    Fail(ErrorKind::kUsage,
         "driver=fuse is read-only, and a sandbox writes; choose auto, file or loop");
  }
  if (geteuid() != 0) Fail("mounting layers in the kernel needs root; run this with sudo");
  Cleanup drop([this] { state_->Drop(); });
  bool disk_used = false;
  RetryAcrossRestarts(state_->root, [&](NodeClient& client) {
    state_->overlay.Reset();
    if (std::exchange(disk_used, options.disk >= 0))
      Fail(ErrorKind::kUnavailable, "dsecfsd is restarting; try again");
    state_->Mount(client, options);
  });
  drop.Cancel();
}

EnvironmentMount::~EnvironmentMount() {
  BestEffort([this] { state_->Drop(); });
}

void EnvironmentMount::AttachAt(const Path& directory) {
  AttachMount(state_->overlay.get(), directory);
  // An open descriptor makes the mount busy, so close it. A recording keeps it open, because the
  // mount must outlast the job until the profile is published.
  if (!state_->recording) state_->overlay.Reset();
}

ReadReport EnvironmentMount::CheckReads(uint64_t pid_namespace,
                                        int64_t since_unix_milliseconds) const {
  const protocol::CheckReads request{state_->lease,           state_->layers,
                                     since_unix_milliseconds, since_unix_milliseconds,
                                     pid_namespace,           PidNamespaceOf("self")};
  // A daemon that was started for this would know nothing.
  std::optional<NodeClient> client = NodeClient::Find(state_->root);
  if (!client) return {.has_layers = false};
  protocol::CheckReads::Reply reply;
  if (!BestEffort([&] { reply = client->Call(request); }))
    RetryAcrossRestarts(state_->root, [&](NodeClient& next) { reply = next.Call(request); });
  return reply.ToReport();
}

std::vector<PublishedProfile> EnvironmentMount::PublishProfile() {
  return NodeClient::Connect(state_->root).Call(protocol::PublishProfile{state_->lease});
}

std::string EnvironmentMount::Release() { return std::exchange(state_->lease, {}); }

const ProcessDefaults& EnvironmentMount::defaults() const { return state_->defaults; }

}  // namespace dsec

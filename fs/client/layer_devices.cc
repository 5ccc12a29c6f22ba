#include "fs/client/layer_devices.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "fs/client/node_client.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

// A lease ends when a filesystem is unmounted. The files of all VMs are on one filesystem, so each
// lease needs a separate filesystem for the daemon to watch.
Fd MakeAnchor() {
  static constexpr std::string_view kFailure = "cannot make a tmpfs";
  const Fd context(Check(fsopen("tmpfs", FSOPEN_CLOEXEC), kFailure));
  for (const auto& [key, value] : {std::pair{"source", "dsec"}, {"mode", "755"}, {"size", "1m"}}) {
    Check(fsconfig(context.get(), FSCONFIG_SET_STRING, key, value, 0), kFailure);
  }
  Check(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), kFailure);
  return Fd(Check(fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID),
                  kFailure));
}

LayerDevices Acquire(NodeClient& client, const MountOptions& options, const std::string& driver) {
  protocol::Acquire::Reply reply =
      client.Call(protocol::Acquire{.stores = AddressesOf(options.stores),
                                    .user = {options.environment, options.user},
                                    .driver = driver,
                                    .linger_milliseconds = options.linger.count(),
                                    .command = options.command,
                                    .profile_from = options.profile_from,
                                    .record = options.record,
                                    .is_for_job = options.is_for_job});
  LayerDevices devices{.directories = std::move(reply.directories),
                       .anchor = MakeAnchor(),
                       .lease = std::move(reply.lease)};
  for (Fd& file : client.TakeDescriptors()) {
    struct stat status{};
    Check(fstat(file.get(), &status), "cannot examine a layer of {}", options.environment);
    devices.layers.push_back({std::move(file), static_cast<uint64_t>(status.st_size)});
  }
  client.Call(protocol::Bind{}, {devices.anchor.get()});
  return devices;
}

}  // namespace

LayerDevices AcquireLayerDevices(const MountOptions& options) {
  ParseEnvironment(options.environment);  // Reject an invalid name before starting a daemon.
  if (geteuid() != 0) Fail("serving layers to a VM needs root; run this with sudo");
  LayerDevices devices;
  RetryAcrossRestarts(NodeRoot(options.root), [&](NodeClient& client) {
    devices = Acquire(client, options, protocol::kFlatDriver);
  });
  return devices;
}

LayerDevices AcquireLayerMounts(const MountOptions& options) {
  LayerDevices mounts;
  RetryAcrossRestarts(NodeRoot(options.root), [&](NodeClient& client) {
    mounts = Acquire(client, options, options.driver);
  });
  return mounts;
}

}  // namespace dsec

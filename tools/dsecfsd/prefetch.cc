#include <future>

#include "base/error.h"
#include "fs/client/node_client.h"
#include "layerstore/core/store_address.h"
#include "tools/common/output.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

constexpr Duration kProgressCheck(100);

uint64_t FetchedSoFar(const NodeRoot& root) {
  return NodeClient::Connect(root).Call(protocol::Status{}).counters["fetched_bytes"];
}

int Prefetch(protocol::Prefetch request, const Settings& settings) {
  ParseEnvironment(request.environment);
  request.stores = AddressesOf(settings.stores);
  request.only_profile = request.only_profile || request.profile_from;
  const NodeRoot root(settings.root);
  StartDaemon(settings, WithoutStoreVariables());
  const uint64_t before = FetchedSoFar(root);
  auto reply =
      std::async(std::launch::async, [&] { return NodeClient::Connect(root).Call(request); });
  for (ProgressLine progress; reply.wait_for(kProgressCheck) != std::future_status::ready;) {
    if (progress.Due()) progress.Show(FormatSize(FetchedSoFar(root) - before) + " fetched");
  }
  for (const std::string& layer : reply.get().without_profile) {
    fmt::print(stderr, "dsecfsd: {} has no profile; record one with `dsec profile`\n", layer);
  }
  return 0;
}

}  // namespace

void AddPrefetch(Command program) {
  Command command = program.Subcommand("prefetch", "Fill the node's cache before a job");
  auto& request = command.State<protocol::Prefetch>();
  command.Argument("ENV", request.environment, "A comma-separated list of layers and environments");
  command.Flag("--profile", request.only_profile,
               "Fetch only the data in the layers' profiles, instead of whole layers");
  command.Option("--profile-from", "ENV", request.profile_from,
                 "Like --profile, but also use the profiles of this other environment");
  const SettingFlags& flags = AddDaemonFlags(command);
  command.OnRun([&] { return Prefetch(request, LoadSettings(flags)); });
}

}  // namespace dsec

#include <future>

#include <unistd.h>
#include <algorithm>
#include "base/error.h"
#include "fs/client/node_client.h"
#include "layerstore/core/store_address.h"
#include "tools/common/output.h"
#include "tools/dsecfsd/commands.h"

namespace dsec {
namespace {

constexpr Duration kProgressCheck(100);

// How often a line of progress goes to a log, which unlike a terminal cannot rewrite one.
constexpr std::chrono::seconds kProgressInLog(10);

struct Fetched {
  uint64_t bytes = 0;
  uint64_t stored_bytes = 0;  // The size of the layers in the store.
};

Fetched FetchedSoFar(const NodeRoot& root, const std::vector<LayerRef>& layers) {
  Fetched fetched;
  for (auto& [name, counters] :
       NodeClient::Connect(root).Call(protocol::Status{}).CountersOfEach("layer")) {
    if (std::ranges::count(layers, LayerRef::Parse(name).digest(), &LayerRef::digest) == 0)
      continue;
    fetched.bytes += counters["fetched_bytes"];
    fetched.stored_bytes += counters["stored_bytes"];
  }
  return fetched;
}

int Prefetch(protocol::Prefetch request, const Settings& settings) {
  ParseEnvironment(request.environment);
  request.stores = AddressesOf(settings.stores);
  request.only_profile = request.only_profile || request.profile_from;
  const NodeRoot root(settings.root);
  StartDaemon(settings, WithoutStoreVariables());
  const std::vector<LayerRef> layers =
      NodeClient::Connect(root).Call(protocol::Pin{request.stores, request.environment}).layers;
  const uint64_t before = FetchedSoFar(root, layers).bytes;
  const Clock::time_point start = Clock::now();
  const auto describe = [&] {
    const Fetched now = FetchedSoFar(root, layers);
    const uint64_t bytes = now.bytes - std::min(before, now.bytes);
    return fmt::format(
        "{} of at most {} fetched, at {}/s", FormatSize(bytes),
        FormatSize(std::max(bytes, now.stored_bytes)),
        FormatSize(static_cast<uint64_t>(static_cast<double>(bytes) / SecondsSince(start))));
  };
  auto reply =
      std::async(std::launch::async, [&] { return NodeClient::Connect(root).Call(request); });
  Clock::time_point next_line = start + kProgressInLog;
  for (ProgressLine progress; reply.wait_for(kProgressCheck) != std::future_status::ready;) {
    if (progress.Due()) progress.Show(describe());
    if (Clock::now() < next_line || isatty(STDERR_FILENO) != 0) continue;
    fmt::print(stderr, "dsecfsd: {}\n", describe());
    next_line += kProgressInLog;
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

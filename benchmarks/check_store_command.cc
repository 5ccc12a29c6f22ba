// `dsec-bench check-store`: tries everything that DSec needs from a store, and measures it.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/process.h"
#include "base/thread_pool.h"
#include "benchmarks/commands.h"
#include "benchmarks/harness/node.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/store/object_checks.h"
#include "layerstore/backends/usrbio.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/resolve.h"
#include "tools/common/settings.h"

namespace dsec {
namespace {

constexpr const char* kLargeObject = "check/large";
constexpr uint64_t kLargestObject = 64 * kMiB;

struct CheckStoreArguments {
  std::string store;
  std::optional<std::string> second_reader;
  std::optional<std::string> layer;
  std::optional<std::string> size;
  bool json = false;
};

// It returns what it measured, or throws.
using StoreCheck = std::pair<const char*, std::function<std::string()>>;

// Takes layers through their whole life, with the programs that users run.
class LayerChecks {
 public:
  LayerChecks(const Session& session, std::string store, std::string_view bytes)
      : session_(session), store_(std::move(store)), bytes_(bytes) {}

  std::string Publish() const { return Rate(Build("base/first:1", bytes_).seconds); }

  std::string Share() const {
    const double before = StoredBytes();
    Build("base/second:1", Part());
    const auto added = static_cast<uint64_t>(StoredBytes() - before);
    if (added > Part().size() / 2) Fail("the second layer added {}", FormatSize(added));
    return "added " + FormatSize(added);
  }

  std::string Verify() const {
    return Rate(Measure(Command({"mkdsec-layer", "verify", "--no-fsck", "base/first:1"})).seconds);
  }

  std::string Usrbio() const {
    const Launch read = Command({"mkdsec-layer", "cat", "base/second:1", "file"});
    const CommandResult result = RunCommand(read.command, {.variables = read.variables});
    if (result.status != 0 || !result.err.empty())
      Fail("{}", result.err.substr(0, result.err.find('\n')));
    return "";
  }

  std::string MountAndRead() const {
    const Node node(session_, store_, Profiles::kIgnored);
    const Mount mounted = node.MountTree("base/first:1");
    const Clock::time_point start = Clock::now();
    if (ReadFile(mounted.target() / "file") != bytes_)
      Fail("the mounted file differs from what was written");
    return Rate(SecondsSince(start));
  }

  std::string Collect() const {
    const double before = StoredBytes();
    Measure(Command({"mkdsec-layer", "rm", "base/first:1"}));
    Measure(Command({"mkdsec-layer", "gc", "--grace", "0s"}));
    Measure(Command({"mkdsec-layer", "verify", "--no-fsck"}));
    const double after = StoredBytes();
    if (after > before * 0.8) Fail("the store did not shrink");
    return "freed " + FormatSize(static_cast<uint64_t>(before - after));
  }

 private:
  std::string_view Part() const { return bytes_.substr(0, bytes_.size() / 3); }

  // The builder's own files belong on a local disk, not on the filesystem under test.
  Launch Command(Words command) const {
    command[0] = Program(command[0]);
    return {std::move(command),
            {{"DSEC_ROOT", session_.scratch() / "builder"}, {"DSEC_STORE", store_}}};
  }

  double StoredBytes() const {
    double total = 0;
    for (const ObjectInfo& object : OpenStore(store_)->Inventory(""))
      total += static_cast<double>(object.size);
    return total;
  }

  Sample Build(const std::string& layer, std::string_view content) const {
    Launch build = Command({"mkdsec-layer", "build", layer, "-"});
    build.feed = [content](int fd) { WriteOneFile(content, fd); };
    return Measure(build);
  }

  std::string Rate(double seconds) const {
    return FormatSize(static_cast<uint64_t>(static_cast<double>(bytes_.size()) / seconds)) + "/s";
  }

  const Session& session_;
  const std::string store_;
  const std::string_view bytes_;
};

// Returns the location of `folder` in a store.
std::string Below(const std::string& location, const std::string& folder) {
  const size_t end =
      location.starts_with('/') ? location.size() : std::min(location.find('?'), location.size());
  return fmt::format("{}{}{}{}", location.substr(0, end), location[end - 1] == '/' ? "" : "/",
                     folder, location.substr(end));
}

void Erase(const std::string& location) {
  if (location.starts_with('/')) return RemoveTree(location);
  const auto store = OpenStore(location);
  std::vector<std::string> keys = store->List("");
  keys.insert(keys.end(), {"objects/.conditional-writes", "store/.conditional-writes"});
  ParallelFor(keys.size(), 4 * kObjectsAtOnce, [&](size_t i) { store->Delete(keys[i]); });
}

int RunChecks(const std::vector<StoreCheck>& steps, bool on_3fs, bool json) {
  Json results = Json::array();
  std::vector<Words> rows;
  size_t failures = 0;
  for (const auto& [name, step] : steps) {
    Words& row = rows.emplace_back(Words{"passed", name, ""});
    try {
      row[2] = step();
    } catch (const Error& error) {
      StopIfInterrupted();
      row = {"FAILED", name, error.what()};
      ++failures;
    }
    results.push_back({{"check", name}, {"passed", row[0] == "passed"}, {"detail", row[2]}});
  }
  if (!on_3fs) rows.push_back({"skipped", "reads go through USRBIO", "this is not a 3FS mount"});
  json ? PrintJson({{"is_3fs", on_3fs}, {"checks", results}}) : PrintTable(rows);
  return failures == 0 ? 0 : 1;
}

// A web server takes no writes, so this reads the largest pack of a layer that it has.
int CheckReadOnlyStore(const std::shared_ptr<ObjectStore>& store,
                       const CheckStoreArguments& arguments) {
  if (!arguments.layer)
    Fail(ErrorKind::kUsage, "this store cannot be written; name a layer in it with --layer");
  const LayerRef layer =
      Resolve(ParseEnvironment(*arguments.layer), StoreList{store}).layers.front();
  const Locations locations = ReadLocations(*store, *layer.digest());
  if (locations.chunks.empty()) Fail("{} has no file data; name another layer", layer.Label());
  const std::string key = keys::Pack(
      locations.packs[std::ranges::max(locations.chunks, {}, &ChunkLocation::offset).pack]);
  const std::string bytes = store->Get(key);
  return RunChecks(
      {{"ranges are read rightly", [&] { return CheckRanges(*store, key, bytes); }},
       {"latency of small reads", [&] { return MeasureLatency(*store, key, bytes.size()); }},
       {"bandwidth of parallel reads",
        [&] { return MeasureBandwidth(*store, key, bytes.size()); }}},
      /*on_3fs=*/false, arguments.json);
}

int CheckStore(const CheckStoreArguments& arguments) {
  const uint64_t size = ParseSize(arguments.size.value_or("256M"));
  if (size < 8 * kMiB || size > 8 * kGiB) Fail(ErrorKind::kUsage, "give a --size from 8M to 8G");
  const std::string given = StoreLocation(arguments.store);
  if (const auto store = OpenStore(given); !store->IsWritable())
    return CheckReadOnlyStore(store, arguments);
  const bool is_directory = given.starts_with('/');
  if (is_directory) Open(given, O_RDONLY | O_DIRECTORY);
  const Session session({}, std::nullopt);
  const std::string folder = ".check-" + RandomHex(6);
  const std::string place = Below(given, folder);
  if (is_directory) MakeDirectories(place);
  const Cleanup erase([&] { Erase(place); });

  const std::string objects = Below(place, "objects");
  const auto writer = OpenStore(objects);
  const auto reader =
      OpenStore(Below(StoreLocation(arguments.second_reader.value_or(given)), folder + "/objects"));
  const std::string bytes = SeededBytes(1, size);
  const std::string_view large = std::string_view(bytes).substr(0, kLargestObject);
  writer->Put(kLargeObject, large);
  const LayerChecks layers(session, Below(place, "store"), bytes);
  std::vector<StoreCheck> steps = {
      {"of eight writers of one name, one wins", [&] { return CheckCreateOnce(objects); }},
      {"a second reader sees each change at once",
       [&] { return CheckSecondReader(*writer, *reader); }},
      {"a long listing is whole", [&] { return CheckListing(*writer); }},
      {"latency of small reads",
       [&] { return MeasureLatency(*reader, kLargeObject, large.size()); }},
      {"bandwidth of parallel reads",
       [&] { return MeasureBandwidth(*reader, kLargeObject, large.size()); }},
      {"ranges are read rightly", [&] { return CheckRanges(*reader, kLargeObject, large); }},
      {"a layer is published", [&] { return layers.Publish(); }},
      {"another name shares its chunks", [&] { return layers.Share(); }},
      {"every hash is right", [&] { return layers.Verify(); }},
      {"a mount shows the right bytes", [&] { return layers.MountAndRead(); }},
      {"garbage is collected, and the rest stays whole", [&] { return layers.Collect(); }}};
  const bool on_3fs = is_directory && IsOn3fs(given);
  if (on_3fs) steps.emplace_back("reads go through USRBIO", [&] { return layers.Usrbio(); });
  return RunChecks(steps, on_3fs, arguments.json);
}

}  // namespace

void DefineCheckStore(Command program) {
  Command command =
      program.Subcommand("check-store", "Check and measure a store, such as 3FS or an S3 bucket");
  auto& arguments = command.State<CheckStoreArguments>();
  command.Argument("STORE", arguments.store,
                   "A directory or a URL. It works in a new folder there, and removes that");
  command.Option("--second-reader", "STORE", arguments.second_reader,
                 "The same store through another mount or server; a new connection by default");
  command.Option("--layer", "ENV", arguments.layer,
                 "For a store that cannot be written, a layer of it to read");
  command.Option("--size", "SIZE", arguments.size,
                 "Of the layer that it writes and reads; 256M by default");
  command.Flag("--json", arguments.json, "Print JSON");
  command.OnRun([&arguments] { return CheckStore(arguments); });
}

}  // namespace dsec

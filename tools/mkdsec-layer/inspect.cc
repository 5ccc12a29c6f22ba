#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
#include "layerstore/gc/name_patterns.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

struct InspectArguments {
  std::string environment;
  bool json = false;
};

Json DescribeLayer(ObjectStore& store, const LayerRef& name, const ReadOptions& options) {
  const Digest& digest = *name.digest();
  const Manifest manifest = ReadManifest(store, digest, options);
  const Locations locations = ReadLocations(store, digest);
  uint64_t metadata_bytes = 0;
  for (const auto key : {keys::Manifest, keys::Metadata, keys::ChunkList, keys::Locations}) {
    const auto size = store.Size(key(digest));
    if (!size) Fail(ErrorKind::kDamaged, "{} is missing", key(digest));
    metadata_bytes += *size;
  }
  uint64_t chunk_bytes = 0;
  std::set<std::pair<uint32_t, uint32_t>> counted;
  for (const auto& [pack, offset, size] : locations.chunks) {
    if (counted.emplace(pack, offset).second) chunk_bytes += size;
  }
  Json made_on = Json::array();
  for (const Digest& below : manifest.made_on) made_on.push_back(below.ToString());
  return {{"name", name.Label()},
          {"digest", digest.ToString()},
          {"entries", manifest.entry_count},
          {"chunks", manifest.chunk_count},
          {"packs", locations.packs.size()},
          {"unpacked_bytes", manifest.unpacked_bytes},
          {"stored_bytes", chunk_bytes + metadata_bytes},
          {"metadata_bytes", metadata_bytes},
          {"traces", ReadProfile(store, name).traces.size()},
          {"recipe", manifest.recipe},
          {"made_on", made_on}};
}

// Describes each layer once, since thousands of environments may share it. Safe for concurrent use.
class DescribedLayers {
 public:
  Json Get(const StoreList& stores, const LayerRef& layer) {
    const std::string key = layer.ToString();
    if (const std::scoped_lock lock(mutex_); known_.contains(key)) return known_[key];
    Json described;
    FromAnyStore(stores, layer.Label(), [&](ObjectStore& store, const ReadOptions& options) {
      described = DescribeLayer(store, layer, options);
    });
    const std::scoped_lock lock(mutex_);
    return known_[key] = described;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Json> known_;
};

Json Describe(const StoreList& stores, const std::string& text, DescribedLayers& described) {
  const std::vector<LayerRef> names = ParseEnvironment(text);
  Json report = {{"name", text}, {"digest", nullptr}};
  const Environment environment = Resolve(names, [&](const LayerRef& name) {
    Ref ref = LookUp(stores, name);
    if (names.size() == 1) report["digest"] = ref.target().ToString();
    return ref;
  });
  Json layers = Json::array();
  for (const LayerRef& layer : environment.layers) layers.push_back(described.Get(stores, layer));
  for (const char* key :
       {"entries", "unpacked_bytes", "stored_bytes", "metadata_bytes", "traces"}) {
    uint64_t total = 0;
    for (const Json& layer : layers) total += layer[key].get<uint64_t>();
    report[key] = total;
  }
  report["architecture"] =
      environment.architecture.empty() ? Json() : Json(environment.architecture);
  report["defaults"] = DescribeDefaults(environment.defaults);
  report["image_configuration"] = DescribeImageConfiguration(environment);
  report["layers"] = layers;
  return report;
}

void PrintInspection(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const std::string& key, const Json& value) {
    if (value.empty()) return;
    rows.push_back({key, value.is_string()
                             ? value.get<std::string>()
                             : value.dump(-1, ' ', false, Json::error_handler_t::replace)});
  };
  for (const char* key : {"name", "digest", "architecture"}) add(key, report[key]);
  for (const auto& [key, value] : report["defaults"].items()) add(key, value);
  PrintTable(rows);

  rows = {{}, {"LAYER", "ENTRIES", "UNPACKED", "STORED", "TRACES", "DIGEST"}};
  const auto add_sizes = [&](const std::string& name, const Json& item, const std::string& digest) {
    rows.push_back({name, item["entries"].dump(), FormatSize(item["unpacked_bytes"]),
                    FormatSize(item["stored_bytes"]), item["traces"].dump(), digest});
  };
  for (const Json& layer : report["layers"]) add_sizes(layer["name"], layer, layer["digest"]);
  if (report["layers"].size() > 1) add_sizes("total", report, "");
  PrintTable(rows);
}

// Describes each name that the pattern matches, in one row or one item of an array.
void InspectMatches(const StoreList& stores, const InspectArguments& arguments) {
  const std::vector<LayerRef> names = NameMatcher(*stores.front()).Expand(arguments.environment);
  DescribedLayers layers;
  std::vector<Json> reports(names.size());
  ParallelFor(names.size(), kObjectsAtOnce,
              [&](size_t i) { reports[i] = Describe(stores, names[i].Label(), layers); });
  if (arguments.json) return PrintJson(reports);
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "LAYERS", "ENTRIES", "UNPACKED", "STORED", "TRACES", "DIGEST"}};
  for (const Json& report : reports) {
    rows.push_back({report["name"], std::to_string(report["layers"].size()),
                    report["entries"].dump(), FormatSize(report["unpacked_bytes"]),
                    FormatSize(report["stored_bytes"]), report["traces"].dump(), report["digest"]});
  }
  PrintTable(rows);
}

}  // namespace

void AddInspect(Command program) {
  Command command =
      program.Subcommand("inspect", "Show an environment's layers, sizes and defaults");
  auto& arguments = command.State<InspectArguments>();
  command.Argument("ENV", arguments.environment,
                   "Layers and environments, with commas between, or a pattern with *, ? or [");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    const StoreList stores = OpenStores(LoadSettings(flags).stores);
    if (IsPattern(arguments.environment)) {
      InspectMatches(stores, arguments);
    } else {
      DescribedLayers layers;
      (arguments.json ? PrintJson
                      : PrintInspection)(Describe(stores, arguments.environment, layers));
    }
    return 0;
  });
}

}  // namespace dsec

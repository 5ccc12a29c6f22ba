#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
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

Json Describe(const StoreList& stores, const std::string& text) {
  const std::vector<LayerRef> names = ParseEnvironment(text);
  Json report = {{"name", text}, {"digest", nullptr}};
  const Environment environment = Resolve(names, [&](const LayerRef& name) {
    Ref ref = LookUp(stores, name);
    if (names.size() == 1) report["digest"] = ref.target().ToString();
    return ref;
  });
  Json layers = Json::array();
  for (const LayerRef& layer : environment.layers) {
    FromAnyStore(stores, layer.Label(), [&](ObjectStore& store, const ReadOptions& options) {
      layers.push_back(DescribeLayer(store, layer, options));
    });
  }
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

}  // namespace

void AddInspect(Command program) {
  Command command =
      program.Subcommand("inspect", "Show an environment's layers, sizes and defaults");
  auto& arguments = command.State<InspectArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    const Json report = Describe(OpenStores(LoadSettings(flags).stores), arguments.environment);
    (arguments.json ? PrintJson : PrintInspection)(report);
    return 0;
  });
}

}  // namespace dsec

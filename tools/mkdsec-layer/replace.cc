#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/core/replacement.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/stored_layer.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/holders.h"

namespace dsec {
namespace {

struct ReplaceArguments {
  std::string old;
  std::string fresh;
  std::vector<std::string> patterns;
  std::optional<std::string> version;
  bool force = false;
  bool dry_run = false;
  bool json = false;
};

struct Recomposition {
  NamedEnvironment source;
  LayerRef target;  // It gets its digest when it is done.
};

// Leaves out the environments that do not hold `old`, and marks those that would take one name.
std::vector<Recomposition> PlanReplacement(std::vector<NamedEnvironment> all,
                                           const Environment& old,
                                           const ReplaceArguments& arguments) {
  std::vector<Recomposition> plan;
  std::map<std::string, size_t> takers;
  for (NamedEnvironment& each : all) {
    if (each.error.empty() && !Holds(each.environment, old)) continue;
    const LayerRef target = LayerRef::ParseTag(each.name.family() + ":" +
                                               arguments.version.value_or(each.name.version()));
    ++takers[target.Label()];
    plan.push_back({std::move(each), target});
  }
  if (plan.empty()) {
    Fail(ErrorKind::kNotFound, "none of them holds {0}; see which do with `mkdsec-layer users {0}`",
         arguments.old);
  }
  if (plan.size() < all.size()) {
    Warn(fmt::format("leaving out {} without {}", Counted(all.size() - plan.size(), "environment"),
                     arguments.old));
  }
  for (auto& [source, target] : plan) {
    if (takers[target.Label()] > 1 && source.error.empty())
      source.error = fmt::format("several versions would become {}; choose one", target.Label());
  }
  return plan;
}

int ReportReplacement(const std::vector<Recomposition>& plan, const ReplaceArguments& arguments) {
  Json report = Json::array();
  size_t failed = 0;
  for (const auto& [source, target] : plan) {
    Json& item =
        report.emplace_back(Json{{"source", source.name.Label()}, {"name", target.Label()}});
    if (!source.error.empty()) {
      ++failed;
      item["error"] = source.error;
      fmt::print(stderr, "mkdsec-layer: {}: {}\n", source.name.Label(), Printable(source.error));
      continue;
    }
    item["digest"] = target.digest()->ToString();
    if (!arguments.json) {
      fmt::print("{}{} {}\n", arguments.dry_run ? "would make " : "", target.Label(),
                 target.digest()->ToString());
    }
  }
  if (arguments.json) PrintJson(report);
  if (failed > 0)
    Fail("{} of {} could not be recomposed", failed, Counted(plan.size(), "environment"));
  return 0;
}

int Replace(const ReplaceArguments& arguments, const Settings& settings) {
  if (arguments.patterns.empty())
    Fail(ErrorKind::kUsage, "name the environments, or give a pattern such as 'env/task-*:1'");
  if (!arguments.version && !arguments.force)
    Fail(ErrorKind::kUsage,
         "give --as-version VERSION, or --force to change the environments in place");
  const StoreList stores = OpenStores(StoresToWrite(settings));
  ObjectStore& store = *stores.front();
  std::vector<NamedEnvironment> all = ReadEnvironments(store, arguments.patterns);
  const Environment old = ResolveHeld(arguments.old, stores, all);
  const Environment fresh = Resolve(ParseEnvironment(arguments.fresh), stores);
  std::vector<Recomposition> plan = PlanReplacement(std::move(all), old, arguments);
  if (!arguments.dry_run) PrepareStore(store);
  LayerCache layers(stores);
  ParallelFor(plan.size(), kObjectsAtOnce, [&](size_t i) {
    auto& [source, target] = plan[i];
    if (!source.error.empty()) return;
    try {
      const Environment made = Replaced(source.environment, old, fresh);
      PlanComposition(StoredTree(layers, made).merged());
      const Digest digest = Sha256(made.Encode());
      if (arguments.dry_run) {
        CheckTagIsFree(store, target, digest, arguments.force);
      } else {
        PublishEnvironment(store, target, made, arguments.force);
      }
      target = target.PinnedTo(digest);
    } catch (const Error& error) {
      source.error = error.what();
    }
  });
  return ReportReplacement(plan, arguments);
}

}  // namespace

void AddReplace(Command program) {
  Command command = program.Subcommand("replace", "Recompose many environments with another layer");
  auto& arguments = command.State<ReplaceArguments>();
  command.Argument("OLD", arguments.old,
                   "The layer to take out, or an environment for all of its layers");
  command.Argument("NEW", arguments.fresh, "The layers or the environment to put in its place");
  command.Argument("ENV", arguments.patterns, "env/NAME:VERSION, or a pattern with *, ? or [");
  command.Option("--as-version", "VERSION", arguments.version,
                 "The version under which to publish each result");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  command.Flag("--dry-run", arguments.dry_run, "Check each environment, and publish nothing");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Replace(arguments, LoadSettings(flags)); });
}

}  // namespace dsec

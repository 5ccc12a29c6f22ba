#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/keys.h"
#include "layerstore/gc/name_patterns.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"

namespace dsec {
namespace {

struct RmArguments {
  std::vector<std::string> names;
  std::optional<std::string> older_than;
  std::optional<std::string> keep_last;
  bool force = false;
  bool dry_run = false;
  bool json = false;
};

// Throws if a name that is not a pattern does not exist, so that nothing is removed after a typo.
std::vector<Ref> ReadNamed(ObjectStore& store, const RmArguments& arguments) {
  const bool filters = arguments.older_than || arguments.keep_last;
  NameMatcher matcher(store);
  std::map<std::string, std::pair<LayerRef, bool>> distinct;
  for (const std::string& text : arguments.names) {
    if (!IsPattern(text)) {
      const LayerRef tag = LayerRef::Parse(text);
      if (tag.digest())
        Fail(ErrorKind::kUsage, "{} has a digest; rm drops names, and gc their content", text);
      if (!filters || text.find(':') != std::string::npos) {
        distinct[tag.Label()] = {tag, true};
        continue;
      }
    }
    const std::vector<LayerRef> matches = matcher.Match(text);
    if (matches.empty()) Warn(fmt::format("'{}' matches no name", text));
    for (const LayerRef& tag : matches) distinct.try_emplace(tag.Label(), tag, false);
  }
  std::vector<std::pair<LayerRef, bool>> tags;
  tags.reserve(distinct.size());
  for (const auto& [label, tag] : distinct) tags.push_back(tag);
  std::vector<Ref> refs(tags.size());
  ParallelFor(tags.size(), kObjectsAtOnce, [&](size_t i) {
    const auto& [tag, spelt_out] = tags[i];
    try {
      refs[i] = ReadRef(store, tag);
    } catch (const Error& error) {
      if (!error.IsLoss()) throw error.Within(tag.Label());
      if (error.kind() == ErrorKind::kNotFound) {
        if (spelt_out)
          Fail("{} is not there; list the names with `mkdsec-layer list`", tag.Label());
        return;
      }
      if (!arguments.force) Fail("{}: {}; remove it with --force", tag.Label(), error.what());
      refs[i].name = tag;
    }
  });
  std::erase_if(refs, [](const Ref& ref) { return !ref.name.kind(); });
  return refs;
}

int Remove(const RmArguments& arguments, const Settings& settings) {
  if (arguments.names.empty())
    Fail(ErrorKind::kUsage, "give names or patterns, such as 'snapshot/*'");
  Retention retention;
  if (arguments.older_than) retention.older_than = ParseDuration(*arguments.older_than);
  if (arguments.keep_last) retention.keep_last = ParseCount(*arguments.keep_last, 0, UINT32_MAX);
  const auto store = OpenStore(settings.stores.front());
  RequireStore(*store);
  std::vector<Ref> refs;
  try {
    refs = retention.Expired(ReadNamed(*store, arguments), UnixSeconds());
    ParallelFor(arguments.dry_run ? 0 : refs.size(), kObjectsAtOnce, [&](size_t i) {
      // Reading many refs takes a while. A name that has been published again since then is kept.
      const auto present = store->GetIfExists(keys::Ref(refs[i].name), {.revalidate = true});
      if (refs[i].name.digest() && present != EncodeSealed(refs[i])) {
        refs[i] = {};
      } else {
        RemoveRef(*store, refs[i].name);
      }
    });
    std::erase_if(refs, [](const Ref& ref) { return !ref.name.kind(); });
  } catch (const Error& error) {
    throw error.Within("store " + store->Name());
  }
  Json removed = Json::array();
  for (const Ref& ref : refs) {
    removed.push_back({{"name", ref.name.Label()},
                       {"digest", ref.name.digest() ? Json(ref.target().ToString()) : Json()}});
    if (!arguments.json)
      fmt::print("{} {}\n", arguments.dry_run ? "would remove" : "removed", ref.name.Label());
  }
  if (arguments.json) PrintJson(removed);
  return 0;
}

}  // namespace

void AddRm(Command program) {
  Command command =
      program.Subcommand("rm", "Remove names; gc later frees the content that nothing else uses");
  auto& arguments = command.State<RmArguments>();
  command.Argument("NAME", arguments.names, "KIND/NAME:VERSION, or a pattern with *, ? or [");
  command.Option("--older-than", "DURATION", arguments.older_than,
                 "Remove only names published at least this long ago");
  command.Option("--keep-last", "N", arguments.keep_last,
                 "Keep the newest N versions of each NAME");
  command.Flag("--force", arguments.force, "Also remove names whose refs are damaged");
  command.Flag("--dry-run", arguments.dry_run, "Print what would be removed");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Remove(arguments, LoadSettings(flags)); });
}

}  // namespace dsec

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/tree_diff.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

using Change = TreeDiff::Change;

struct DiffArguments {
  std::string older;
  std::string newer;
  bool json = false;
};

const char* WordFor(Change change) {
  if (change == Change::kChanged) return "changed";
  return change == Change::kAdded ? "added" : "removed";
}

void PrintAsJson(const TreeDiff& diff) {
  fmt::print(R"({{"new_bytes": {}, "new_stored_bytes": {}, "paths": )", diff.new_bytes,
             diff.new_stored_bytes);
  JsonArrayPrinter array;
  for (const auto& [path, change, aspects] : diff.entries) {
    const std::string quoted = aspects.empty() ? "" : '"' + Join(aspects, R"(", ")") + '"';
    array.Add(fmt::format(R"({{{}, "change": "{}", "aspects": [{}]}})", JsonMember("path", path),
                          WordFor(change), quoted));
  }
  array.End();
  fmt::print("}}\n");
}

void PrintForPeople(const TreeDiff& diff) {
  for (const auto& [path, change, aspects] : diff.entries) {
    fmt::print("{:<8}{}{}\n", WordFor(change), Printable(path),
               aspects.empty() ? "" : " (" + Join(aspects, ", ") + ")");
  }
  const auto count = [&](Change change) {
    return std::ranges::count(diff.entries, change, &TreeDiff::Entry::change);
  };
  fmt::print("{} added, {} removed, {} changed; {} new, {} as stored\n", count(Change::kAdded),
             count(Change::kRemoved), count(Change::kChanged), FormatSize(diff.new_bytes),
             FormatSize(diff.new_stored_bytes));
}

}  // namespace

void AddDiff(Command program) {
  Command command = program.Subcommand("diff", "Show which paths differ, and how much is new");
  auto& arguments = command.State<DiffArguments>();
  command.Argument("A", arguments.older, "The older layer or environment");
  command.Argument("B", arguments.newer, "The newer one");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] {
    const StoredTree older = LoadTree(arguments.older, flags);
    const StoredTree newer = LoadTree(arguments.newer, flags);
    (arguments.json ? PrintAsJson : PrintForPeople)(DiffTrees(older, newer));
    return 0;
  });
}

}  // namespace dsec

#include "base/error.h"
#include "builder/export/output_file.h"
#include "layerstore/read/content_reader.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

struct CatArguments {
  std::string environment;
  std::vector<std::string> paths;
  std::optional<std::string> output;
};

int Cat(const CatArguments& arguments, const SettingFlags& flags) {
  if (arguments.paths.empty()) Fail(ErrorKind::kUsage, "name at least one file after ENV");
  const StoredTree tree = LoadTree(arguments.environment, flags);
  // Look up every path first, so that nothing is printed if one is wrong.
  std::vector<MergedTree::Node> files;
  for (const std::string& path : arguments.paths) {
    const auto file = tree.merged().FindPath(path, true);
    if (!file) FailMissing(arguments.environment, path);
    if (!tree.merged().AttributesOf(*file).IsRegular()) {
      Fail("{} is not a regular file in {}; look at it with `mkdsec-layer ls -l`", path,
           arguments.environment);
    }
    files.push_back(*file);
  }

  OutputFile output(arguments.output.value_or("-"));
  ContentReader reader;
  uint64_t start = 0;
  for (const MergedTree::Node& file : files) {
    for (const FilePiece& piece : tree.PiecesOf(file)) {
      reader.Read(tree.LayerOf(file), piece,
                  [&output, at = start + piece.offset](std::string_view bytes) {
                    output.ExtendTo(at);
                    output.Write(bytes);
                  });
    }
    start += tree.SizeOf(file);
  }
  reader.Finish();
  output.ExtendTo(start);
  output.Commit();
  return 0;
}

}  // namespace

void AddCat(Command program) {
  Command command = program.Subcommand("cat", "Print files of an environment, without mounting it");
  auto& arguments = command.State<CatArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Argument("PATH", arguments.paths, "The files to print");
  command.Option("-o,--output", "FILE", arguments.output,
                 "Write to this file instead, and keep holes");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Cat(arguments, flags); });
}

}  // namespace dsec

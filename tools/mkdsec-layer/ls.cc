#include "base/error.h"
#include "base/text.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

using Node = MergedTree::Node;

struct LsArguments {
  std::string environment;
  std::optional<std::string> path;
  bool long_form = false;
  bool recursive = false;
  bool json = false;
};

struct FileType {
  uint32_t bits;
  char letter;
  const char* word;
};

FileType TypeOf(uint32_t mode) {
  constexpr FileType kTypes[] = {{S_IFREG, '-', "file"},    {S_IFDIR, 'd', "directory"},
                                 {S_IFLNK, 'l', "symlink"}, {S_IFCHR, 'c', "character"},
                                 {S_IFBLK, 'b', "block"},   {S_IFIFO, 'p', "pipe"},
                                 {S_IFSOCK, 's', "socket"}};
  for (const FileType& type : kTypes) {
    if (type.bits == (mode & S_IFMT)) return type;
  }
  return {0, '?', "unknown"};
}

// Like "drwxrwxrwt".
std::string ModeText(uint32_t mode) {
  std::string text = "rwxrwxrwx";
  for (size_t i = 0; i < text.size(); ++i) {
    if ((mode & (0400U >> i)) == 0) text[i] = '-';
  }
  for (size_t i = 0; i < 3; ++i) {
    char& execute = text[3 * i + 2];
    if ((mode & (04000U >> i)) != 0) execute = (execute == 'x' ? "sst" : "SST")[i];
  }
  return TypeOf(mode).letter + text;
}

bool IsDevice(const Attributes& file) { return S_ISCHR(file.mode) || S_ISBLK(file.mode); }

std::string LongLine(const StoredTree& tree, std::string_view path, const Node& node) {
  const Attributes file = tree.merged().AttributesOf(node);
  const std::string size = IsDevice(file)
                               ? fmt::format("{}:{}", file.device_major, file.device_minor)
                           : file.IsDirectory() ? "-"
                                                : std::to_string(tree.SizeOf(node));
  return fmt::format("{} {:>5} {:>5} {:>10} {} {}{}", ModeText(file.mode), file.uid, file.gid, size,
                     FormatTime(file.mtime), Printable(path),
                     file.IsSymlink() ? " -> " + Printable(tree.TargetOf(node)) : "");
}

std::string JsonLine(const StoredTree& tree, std::string_view path, const Node& node) {
  const Attributes file = tree.merged().AttributesOf(node);
  std::string line = fmt::format(
      R"({{{}, "type": "{}", "mode": "{:04o}", "uid": {}, "gid": {}, "mtime": {}, )"
      R"("mtime_nanoseconds": {}, {})",
      JsonMember("path", path), TypeOf(file.mode).word, file.mode & 07777, file.uid, file.gid,
      file.mtime, file.mtime_nanoseconds, JsonMember("layer", tree.LayerOf(node).name().Label()));
  if (file.IsRegular()) line += fmt::format(R"(, "size": {})", tree.SizeOf(node));
  if (file.IsSymlink()) line += ", " + JsonMember("target", tree.TargetOf(node));
  if (IsDevice(file)) {
    line += fmt::format(R"(, "major": {}, "minor": {})", file.device_major, file.device_minor);
  }
  std::vector<std::string> xattrs;
  xattrs.reserve(file.xattrs.size());
  for (const auto& [name, value] : file.xattrs) {
    xattrs.push_back(
        fmt::format("{{{}, {}}}", JsonMember("name", name), JsonMember("value", value)));
  }
  return fmt::format(R"({}, "xattrs": [{}]}})", line, Join(xattrs, ", "));
}

int Ls(const LsArguments& arguments, const StoredTree& tree) {
  JsonArrayPrinter array;
  const auto show = [&](std::string_view path, const Node& node) {
    if (arguments.json) {
      array.Add(JsonLine(tree, path, node));
    } else {
      fmt::print("{}\n", arguments.long_form ? LongLine(tree, path, node) : Printable(path));
    }
  };
  const MergedTree& merged = tree.merged();
  const std::string path = arguments.path.value_or("/");
  const std::optional<Node> directory = merged.FindPath(path, true);
  if (!directory || !directory->IsDirectory()) {
    const std::optional<Node> file = merged.FindPath(path, false);
    if (!file) FailMissing(arguments.environment, path);
    show(path, *file);
  } else if (arguments.recursive) {
    merged.Walk(*directory, show);
  } else {
    for (const auto& [name, node] : merged.List(*directory)) show(name, node);
  }
  if (arguments.json) {
    array.End();
    fmt::print("\n");
  }
  return 0;
}

}  // namespace

void AddLs(Command program) {
  Command command = program.Subcommand("ls", "List files in an environment, without mounting it");
  auto& arguments = command.State<LsArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Argument("PATH", arguments.path, "The directory or file to list; / by default");
  command.Flag("-l,--long", arguments.long_form, "Show mode, owner, size and time");
  command.Flag("-R,--recursive", arguments.recursive, "List everything below PATH");
  command.Flag("--json", arguments.json, "Print JSON, with every attribute");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Ls(arguments, LoadTree(arguments.environment, flags)); });
}

}  // namespace dsec

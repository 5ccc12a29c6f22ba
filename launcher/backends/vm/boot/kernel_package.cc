#include "launcher/backends/vm/boot/kernel_package.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

// Maps each package's name to its version, or to "" for the newest.
using Packages = std::map<std::string, std::string>;

CommandResult RunTool(const std::vector<std::string>& arguments, const Path& directory = {}) {
  if (!FindOnPath(arguments.front())) {
    Fail(
        "there is no {}, which is needed to get a guest kernel; install dpkg, and run: dsec "
        "prepare-vm "
        "--kernel FILE.deb",
        arguments.front());
  }
  return RunCommand(arguments, {.variables = {{"LC_ALL", "C"}}, .directory = directory});
}

// Returns the last line of standard error, because apt and dpkg print warnings before the cause.
std::string LastErrorLine(const CommandResult& result) {
  return Printable(Split(Trim(result.err), '\n').back());
}

// Returns a field of the first record that `apt-cache show` printed, which is the newest version.
std::string_view Field(std::string_view shown, const std::string& name) {
  for (const std::string_view line : Split(shown, '\n')) {
    if (line.empty()) break;
    if (line.starts_with(name + ": ")) return line.substr(name.size() + 2);
  }
  return {};
}

// Adds a package, and the kernel image and module packages that it depends on.
void AddPackage(const std::string& name, const std::string& version, Packages& packages) {
  if (packages.contains(name)) return;
  const std::string shown =
      RunTool({"apt-cache", "show", "--", version.empty() ? name : name + "=" + version}).out;
  // apt treats an unknown name as a pattern, and may show some other package.
  if (Field(shown, "Package") != name) {
    Fail(ErrorKind::kNotFound,
         "apt knows no package {}; run apt-get update, or choose another kernel with: dsec "
         "prepare-vm --kernel PACKAGE|FILE.deb",
         Printable(name));
  }
  packages[name] = Field(shown, "Version");
  for (const std::string_view dependency : Split(Field(shown, "Depends"), ',')) {
    // Such as "linux-image-6.1.0-9-amd64 (= 6.1.27-1)".
    const std::vector<std::string_view> words = Split(Trim(dependency), ' ');
    if (!words[0].starts_with("linux-image-") && !words[0].starts_with("linux-modules-")) continue;
    const bool is_exact = words.size() > 2 && words[1] == "(=";
    AddPackage(std::string(words[0]), std::string(is_exact ? Split(words[2], ')')[0] : ""),
               packages);
  }
}

std::vector<Path> Download(const std::string& package, const Path& directory) {
  Packages packages;
  AddPackage(package, "", packages);
  std::vector<std::string> command = {"apt-get", "download", "-qq"};
  for (const auto& [name, version] : packages)
    command.push_back(fmt::format("{}={}", name, version));
  if (const CommandResult result = RunTool(command, directory); result.status != 0) {
    Fail("cannot download {} ({}); run apt-get update, and then dsec prepare-vm", package,
         LastErrorLine(result));
  }
  std::vector<Path> files;
  for (const std::string& name : ListDirectory(directory)) files.push_back(directory / name);
  return files;
}

}  // namespace

Kernel ReadPackagedKernel(const std::string& source, const Path& scratch) {
  const bool is_file = source.ends_with(".deb") || source.find('/') != std::string::npos;
  const Path tree = scratch / "tree";
  for (const Path& file :
       is_file ? std::vector{std::filesystem::absolute(source)} : Download(source, scratch)) {
    Open(file, O_PATH);  // Throws a clear error if the file is missing.
    if (const CommandResult result = RunTool({"dpkg-deb", "-x", file, tree}); result.status != 0) {
      Fail("cannot unpack {} ({}); get it again with apt-get download", source,
           LastErrorLine(result));
    }
  }
  std::optional<Kernel> kernel = ReadNewestKernel(Open(tree, O_PATH | O_DIRECTORY).get());
  if (!kernel) {
    Fail("{} holds no /boot/vmlinuz-*; for Debian's cloud kernel, run: dsec prepare-vm", source);
  }
  return std::move(*kernel);
}

}  // namespace dsec

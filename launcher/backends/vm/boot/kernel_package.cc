#include "launcher/backends/vm/boot/kernel_package.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/notice.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr const char* kDebiansKernel = "linux-image-cloud-amd64";
constexpr const char* kUbuntusKernel = "linux-image-generic";
constexpr const char* kBackports = "trixie-backports";

// Arguments that choose apt's sources. With none, it uses the machine's.
using AptOptions = std::vector<std::string>;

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

CommandResult RunApt(const AptOptions& options, std::vector<std::string> command,
                     const Path& directory = {}) {
  command.insert(command.begin() + 1, options.begin(), options.end());
  return RunTool(command, directory);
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

bool IsPartOfKernel(std::string_view package) {
  return package.starts_with("linux-image-") || package.starts_with("linux-binary-") ||
         package.starts_with("linux-modules-") || package.starts_with("linux-base-");
}

// Adds a package, and the kernel image and module packages that it depends on.
void AddPackage(const AptOptions& apt, const std::string& name, const std::string& version,
                Packages& packages) {
  if (packages.contains(name)) return;
  const std::string shown =
      RunApt(apt, {"apt-cache", "show", "--", version.empty() ? name : name + "=" + version}).out;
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
    if (!IsPartOfKernel(words[0])) continue;
    const bool is_exact = words.size() > 2 && words[1] == "(=";
    AddPackage(apt, std::string(words[0]), std::string(is_exact ? Split(words[2], ')')[0] : ""),
               packages);
  }
}

std::vector<Path> Download(const AptOptions& apt, const std::string& package,
                           const Path& directory) {
  MakeDirectories(directory);
  Packages packages;
  AddPackage(apt, package, "", packages);
  std::vector<std::string> command = {"apt-get", "download", "-qq"};
  for (const auto& [name, version] : packages)
    command.push_back(fmt::format("{}={}", name, version));
  if (const CommandResult result = RunApt(apt, command, directory); result.status != 0) {
    Fail("cannot download {} ({}); run apt-get update, and then dsec prepare-vm", package,
         LastErrorLine(result));
  }
  std::vector<Path> files;
  for (const std::string& name : ListDirectory(directory)) files.push_back(directory / name);
  return files;
}

// Debian's newer packages keep the image beside the modules, and copy it to /boot when installed.
void MoveImagesToBoot(const Path& tree) {
  std::error_code absent;
  for (const Path& folder : std::filesystem::directory_iterator(tree / "usr/lib/modules", absent)) {
    MakeDirectories(tree / "boot");
    for (const std::string name : {"vmlinuz", "config"}) {
      rename(folder / name, tree / "boot" / (name + "-" + folder.filename().native()), absent);
    }
  }
}

Kernel Unpack(const std::string& source, const std::vector<Path>& files, const Path& scratch) {
  const Path tree = scratch / "tree";
  for (const Path& file : files) {
    Open(file, O_PATH);  // Throws a clear error if the file is missing.
    if (const CommandResult result = RunTool({"dpkg-deb", "-x", file, tree}); result.status != 0) {
      Fail("cannot unpack {} ({}); get it again with apt-get download", source,
           LastErrorLine(result));
    }
  }
  MoveImagesToBoot(tree);
  std::optional<Kernel> kernel = ReadNewestKernel(Open(tree, O_PATH | O_DIRECTORY).get());
  if (!kernel) {
    Fail("{} holds no /boot/vmlinuz-*; for Debian's cloud kernel, run: dsec prepare-vm", source);
  }
  return std::move(*kernel);
}

// Fetches the backports' package lists into `directory`, and leaves the machine's own as they are.
AptOptions OpenBackports(const Path& directory) {
  const std::string archives =
      RunTool({"apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"}).out;
  if (archives.empty()) Fail("apt has no Debian archive");
  MakeDirectories(directory / "lists/partial");
  WriteFile(
      directory / "sources.list",
      fmt::format("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {} {} main\n",
                  Split(archives, '\n').front(), kBackports));
  // The machine's hooks would act on the machine's own files.
  WriteFile(directory / "apt.conf",
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n");
  AptOptions apt = {"--config-file",
                    directory / "apt.conf",
                    "-oDir::Etc::SourceList=" + (directory / "sources.list").native(),
                    "-oDir::Etc::SourceParts=/dev/null",
                    "-oDir::State::Lists=" + (directory / "lists").native(),
                    "-oDir::State::Status=/dev/null",
                    "-oDir::Cache=" + directory.native()};
  if (const CommandResult result = RunApt(apt, {"apt-get", "update", "-qq"}); result.status != 0) {
    Fail("{}", LastErrorLine(result));
  }
  return apt;
}

}  // namespace

Kernel ReadPackagedKernel(const std::string& source, const Path& scratch) {
  const bool is_file = source.ends_with(".deb") || source.find('/') != std::string::npos;
  return Unpack(source,
                is_file ? std::vector{std::filesystem::absolute(source)}
                        : Download({}, source, scratch / "packages"),
                scratch);
}

Kernel ReadDefaultKernel(const Path& scratch) {
  try {
    const Path own = scratch / "backports";
    return Unpack(kDebiansKernel, Download(OpenBackports(own), kDebiansKernel, own / "packages"),
                  own);
  } catch (const Error& error) {
    Warn(fmt::format("taking this distribution's kernel, and not that of {}: {}", kBackports,
                     error.what()));
  }
  const bool is_ubuntu =
      Field(RunTool({"apt-cache", "show", kUbuntusKernel}).out, "Package") == kUbuntusKernel;
  return ReadPackagedKernel(is_ubuntu ? kUbuntusKernel : kDebiansKernel, scratch);
}

}  // namespace dsec

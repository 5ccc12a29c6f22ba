#include "builder/dockerfile/buildah.h"

#include <poll.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include <unistd.h>
#include <algorithm>
#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"
#include "builder/dockerfile/build_network.h"
#include "builder/oci/json.h"
#include "builder/oci/reference.h"

namespace dsec {
namespace {

constexpr Duration kTickInterval{50};
constexpr uint64_t kDiskReserve = 10 * kGiB;
constexpr uint64_t kStorageLock = 0;
constexpr size_t kKeptOutput = 4 * kMiB;
// Buildah takes a layout's path for an image's name, so it gets this relative one.
const std::string kLayout = "layout";

std::string RegistriesFile(const std::vector<std::string>& mirrors) {
  std::string text =
      fmt::format("unqualified-search-registries = [\"{0}\"]\n[[registry]]\nlocation = \"{0}\"\n",
                  kDefaultRegistry);
  for (const std::string& mirror : mirrors) {
    const size_t scheme = mirror.find("://");
    const nlohmann::json place = mirror.substr(scheme == std::string::npos ? 0 : scheme + 3);
    text += fmt::format("[[registry.mirror]]\nlocation = {}\ninsecure = {}\n", place.dump(),
                        mirror.starts_with("http://"));
  }
  return text;
}

// The layers of an image, copied to an OCI layout.
struct CopiedLayers {
  TemporaryDirectory scratch;
  Image image;
};

}  // namespace

Buildah::Buildah(Path directory, const std::vector<std::string>& mirrors)
    : directory_(std::move(directory)), has_mirrors_(!mirrors.empty()) {
  WriteFile(registries_.path() / "dsec.conf", RegistriesFile(mirrors));
  // Buildah fails if this variable names a directory in which nobody has logged in.
  const char* logins = std::getenv("DOCKER_CONFIG");
  if (logins == nullptr || access((Path(logins) / "config.json").c_str(), F_OK) == 0) return;
  WriteFile(registries_.path() / "config.json", "{}");
  variables_["DOCKER_CONFIG"] = registries_.path();
}

std::vector<std::string> Buildah::CommandLine(const std::vector<std::string>& arguments) const {
  if (!FindOnPath("buildah"))
    Fail("building a Dockerfile needs Buildah; install the package buildah");
  std::vector<std::string> command = {"buildah", "--root=" + (directory_ / "storage").native(),
                                      "--runroot=" + (directory_ / "run").native(),
                                      "--registries-conf-dir=" + registries_.path().native()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Fd Buildah::LockByte(uint64_t offset, short type, const Tick& tick) const {
  MakeDirectories(directory_, 0700);
  Fd file = dsec::Open(directory_ / "locks", O_RDWR | O_CREAT, 0600);
  struct flock range = {.l_type = type, .l_start = static_cast<off_t>(offset), .l_len = 1};
  while (fcntl(file.get(), F_OFD_SETLK, &range) != 0) {
    if (errno != EAGAIN) FailErrno("cannot lock {}", directory_.native());
    tick();
    std::this_thread::sleep_for(kTickInterval);
  }
  return file;
}

Fd Buildah::Lock(const Digest& key, const Tick& tick) const {
  return LockByte(1 + std::stoull(key.Hex().substr(0, 15), nullptr, 16), F_WRLCK, tick);
}

Fd Buildah::UseStorage(const Tick& tick) const {
  const auto is_full = [&] {
    std::error_code absent;
    const std::filesystem::space_info disk = std::filesystem::space(directory_, absent);
    return !absent && disk.available < std::min<uint64_t>(kDiskReserve, disk.capacity / 5);
  };
  if (is_full()) {
    const Fd alone = LockByte(kStorageLock, F_WRLCK, tick);
    if (is_full()) {
      Run({"rm", "--all"}, tick);
      Run({"rmi", "--all", "--force"}, tick);
    }
  }
  return LockByte(kStorageLock, F_RDLCK, tick);
}

CommandResult Buildah::Build(const Path& context, std::vector<std::string> flags,
                             const std::string& network, const Tick& tick) const {
  const bool is_private = network == "private";
  flags.insert(flags.begin(), "build");
  if (!is_private) flags.push_back("--network=" + network);
  flags.push_back(context);
  std::vector<std::string> command = CommandLine(flags);
  if (!is_private) return Try(command, tick);
  // Buildah's own private network changes the machine's firewall, or reaches its loopback.
  command.insert(command.begin(), {OwnProgramPath(), kPrivateNetworkSubcommand, "--"});
  // A user who names a mirror or turns TLS off may well have the registry on loopback.
  if (has_mirrors_ || std::ranges::count(flags, "--tls-verify=false") > 0)
    command.insert(command.begin() + 2, "--only-steps");
  if (geteuid() == 0) return Try(command, tick);
  command.insert(command.begin(), {"unshare", "--"});
  return Try(CommandLine(command), tick);
}

CommandResult Buildah::Try(const std::vector<std::string>& command, const Tick& tick,
                           const Path& directory) const {
  const Fd nothing = dsec::Open("/dev/null", O_RDONLY);
  Pipe output = MakePipe();
  Process process = Process::Spawn(command, {.descriptors = {{0, nothing.get()},
                                                             {1, output.write_end.get()},
                                                             {2, output.write_end.get()}},
                                             .variables = variables_,
                                             .directory = directory});
  output.write_end.Reset();
  // Unlike SIGKILL, this lets Buildah end the step that is running.
  const Cleanup stop([&] {
    if (process.pid() < 0) return;
    process.Signal(SIGTERM);
    output.read_end.Reset();
    process.Wait();
  });
  std::string text;
  std::array<char, 64 * kKiB> buffer{};
  for (pollfd ready = {output.read_end.get(), POLLIN};; tick()) {
    if (poll(&ready, 1, kTickInterval.count()) <= 0) continue;
    const ssize_t size =
        Check(read(ready.fd, buffer.data(), buffer.size()), "cannot read from Buildah");
    if (size == 0) break;
    text.append(buffer.data(), size);
    if (text.size() > 2 * kKeptOutput) text.erase(0, text.size() - kKeptOutput);
  }
  return {process.Wait(), std::move(text)};
}

std::string Buildah::Run(const std::vector<std::string>& arguments, const Tick& tick,
                         const Path& directory) const {
  const CommandResult result = Try(CommandLine(arguments), tick, directory);
  if (result.status != 0) Fail("buildah {}: {}", arguments[0], ReasonOfBuildah(result.out));
  return result.out;
}

void Buildah::Add(const std::string& image, const std::function<void(const Path&)>& write,
                  const Tick& tick) const {
  const TemporaryDirectory scratch;
  write(scratch.path() / kLayout);
  const std::string output = Run({"pull", "--quiet", "oci:" + kLayout}, tick, scratch.path());
  Run({"tag", std::string(Split(Trim(output), '\n').back()), image}, tick);
}

std::optional<ImageConfig> Buildah::Inspect(const std::string& image) const {
  const CommandResult result = RunCommand(CommandLine({"inspect", "--type=image", image}));
  if (result.status != 0) return std::nullopt;
  return ImageConfig::Parse(TextAt(ParseJson(result.out), "Config"), "the image's configuration");
}

Image Buildah::Open(const std::string& image, const std::optional<Platform>& platform) const {
  const std::optional<ImageConfig> config = Inspect(image);
  if (!config) Fail("Buildah cannot read the image {} that it built", image);
  Image opened = ImageOf(*config, config->diff_ids.size(), platform);
  const auto copied = std::make_shared<CopiedLayers>();
  for (size_t i = 0; i < opened.layers.size(); ++i) {
    opened.layers[i].open = [=, this, all = config->diff_ids](const Tick& tick) {
      if (copied->image.layers.empty()) {
        // Layers are opened bottom first, so the lower ones are not needed. Buildah does not copy a
        // blob whose file exists, and that saves a copy of the base for every build.
        const Path layout = copied->scratch.path() / kLayout;
        MakeDirectories(layout / "blobs/sha256");
        for (const Digest& lower : std::span(all).first(i)) {
          if (std::ranges::count(std::span(all).subspan(i), lower) == 0)
            WriteFile(layout / "blobs/sha256" / lower.Hex(), "");
        }
        // Debian 12's Buildah ignores --disable-compression for a layout, but obeys a level of 0.
        Run({"push", "--quiet", "--disable-compression", "--compression-format=gzip",
             "--compression-level=0", image, "oci:" + kLayout},
            tick, copied->scratch.path());
        copied->image = ReadLayout(ImageFiles::InDirectory(layout), "", platform, tick).image;
      }
      return copied->image.layers.at(i).open(tick);
    };
  }
  return opened;
}

std::string ReasonOfBuildah(std::string_view output) {
  const size_t error = output.rfind("Error: ");
  const std::string_view rest =
      Trim(error == std::string_view::npos ? Split(Trim(output), '\n').back()
                                           : output.substr(error + 7));
  return rest.empty() ? "it failed, and printed no reason" : std::string(rest.substr(0, 2000));
}

}  // namespace dsec

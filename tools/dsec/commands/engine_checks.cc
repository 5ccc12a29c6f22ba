#include "tools/dsec/commands/engine_checks.h"

#include <fcntl.h>
#include "base/error.h"
#include "base/process.h"
#include "base/socket.h"
#include "base/text.h"
#include "layerstore/core/environment.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"

namespace dsec {
namespace {

using Level = Finding::Level;

// A table of containerd's configuration. The name and the values have no quotes.
struct ConfigTable {
  std::string name;
  std::map<std::string, std::string> values;
};

// Reads what `containerd config dump` prints, which has the defaults, the imported files and one
// setting on each line.
std::vector<ConfigTable> ParseConfigDump(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  std::vector<ConfigTable> tables(1);
  for (const std::string_view whole : Split(text, '\n')) {
    const std::string_view line = Trim(whole);
    if (line.starts_with('[')) {
      const size_t start = line.find_first_not_of('[');
      tables.push_back({std::string(line.substr(start, line.find(']') - start))});
    } else if (const size_t equals = line.find(" = "); equals != std::string_view::npos) {
      tables.back().values[std::string(line.substr(0, equals))] = line.substr(equals + 3);
    }
  }
  return tables;
}

class ContainerdConfig {
 public:
  explicit ContainerdConfig(const std::optional<std::string>& given)
      : file_(given.value_or("/etc/containerd/config.toml")) {
    std::vector<std::string> command = {"containerd", "config", "dump"};
    if (given) command.insert(command.begin() + 1, {"--config", *given});
    if (given) Open(*given, O_RDONLY);
    const CommandResult dump = RunCommand(command);
    if (dump.status != 0) Fail("{}", Split(Trim(dump.err), '\n').back());
    tables_ = ParseConfigDump(dump.out);
  }

  std::optional<std::string> Get(const std::string& table, const std::string& key) const {
    const auto found = std::ranges::find(tables_, table, &ConfigTable::name);
    if (found == tables_.end() || !found->values.contains(key)) return std::nullopt;
    return found->values.at(key);
  }

  bool Unpacks(const std::string& table) const {
    return std::ranges::any_of(tables_, [&](ConfigTable one) {
      return one.name == table && one.values["snapshotter"] == "dsec";
    });
  }

  Finding Lacks(const std::string& subject, const std::string& consequence,
                const std::string& lines) const {
    return {Level::kWarning, subject, consequence,
            fmt::format("put this in {}, and restart containerd:\n{}", file_, lines)};
  }

 private:
  const std::string file_;
  std::vector<ConfigTable> tables_;
};

Finding CheckProxyPlugin(const ContainerdConfig& config) {
  const std::string socket = config.Get("proxy_plugins.dsec", "address").value_or("");
  if (socket.empty() || config.Get("proxy_plugins.dsec", "type") != "snapshot") {
    return config.Lacks(
        "containerd", "it does not know DSec's snapshotter",
        fmt::format("[proxy_plugins.dsec]\n  type = \"snapshot\"\n  address = \"{}\"",
                    kSnapshotterSocket));
  }
  bool answers = false;
  BestEffort([&] { answers = static_cast<bool>(ConnectTo(socket)); });
  if (answers) return {Level::kOk, "containerd", "it uses the snapshotter at " + socket};
  return {Level::kWarning, "containerd", "no snapshotter answers at " + socket,
          "run: systemctl enable --now dsec-snapshotter"};
}

// containerd 2 moved the CRI's settings, but still reads those of a file of version 2.
void CheckPulls(const ContainerdConfig& config, std::vector<Finding>& findings) {
  const std::string transfer = "plugins.io.containerd.transfer.v1.local";
  if (config.Get(transfer, "max_concurrent_downloads") &&
      !config.Unpacks(transfer + ".unpack_config")) {
    findings.push_back(
        config.Lacks("ctr", "`ctr image pull` cannot unpack for DSec",
                     fmt::format("[[plugins.\"io.containerd.transfer.v1.local\".unpack_config]]\n  "
                                 "platform = \"linux/{0}\"\n  snapshotter = \"dsec\"\n"
                                 "[[plugins.\"io.containerd.transfer.v1.local\".unpack_config]]\n  "
                                 "platform = \"linux/{0}\"\n  snapshotter = \"overlayfs\"",
                                 HostArchitecture())));
  }
  if (config.Get("", "disabled_plugins").value_or("").find("cri") != std::string::npos) return;
  const auto newer = config.Get("plugins.io.containerd.cri.v1.images", "snapshotter");
  const auto older = config.Get("plugins.io.containerd.grpc.v1.cri.containerd", "snapshotter");
  if (newer == "dsec" || older == "dsec") {
    findings.push_back({Level::kOk, "kubernetes", "the CRI uses DSec's snapshotter"});
    return;
  }
  findings.push_back(
      config.Lacks("kubernetes", "the CRI does not use DSec's snapshotter",
                   fmt::format("[plugins.{}]\n  snapshotter = \"dsec\"",
                               newer ? R"("io.containerd.cri.v1.images")"
                                     : R"("io.containerd.grpc.v1.cri".containerd)")));
}

Finding CheckDocker(const std::optional<std::string>& given) {
  const std::string file = given.value_or("/etc/docker/daemon.json");
  if (given) Open(file, O_RDONLY);
  const std::string text = ReadTextFile(file, kMiB);
  Json config = Json::parse(Trim(text).empty() ? "{}" : text, nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) Fail("{} is not a JSON object", file);
  std::vector<std::string> lines;
  if (config["storage-driver"] != "dsec") lines.emplace_back(R"("storage-driver": "dsec")");
  Json& features = config["features"];
  if (!features.is_object() || features["containerd-snapshotter"] != true ||
      features["lazy-pull"] != true) {
    lines.emplace_back(R"("features": {"containerd-snapshotter": true, "lazy-pull": true})");
  }
  const Json& plugins = config["authorization-plugins"];
  if (!plugins.is_array() || std::count(plugins.begin(), plugins.end(), "dsec") == 0) {
    lines.emplace_back(R"("authorization-plugins": ["dsec"])");
  }
  if (lines.empty()) return {Level::kOk, "docker", "it uses DSec's snapshotter"};
  return {Level::kWarning, "docker", "it is not set up for DSec's snapshotter",
          fmt::format("put this in {}, and restart Docker:\n{}", file, Join(lines, ",\n"))};
}

}  // namespace

std::vector<Finding> CheckEngines(const EngineFiles& files) {
  std::vector<Finding> findings;
  const auto check = [&](const char* subject, const std::function<void()>& look) {
    try {
      look();
    } catch (const Error& error) {
      findings.push_back({Level::kWarning, subject,
                          fmt::format("its configuration cannot be read: {}", error.what())});
    }
  };
  if (files.containerd || FindOnPath("containerd")) {
    check("containerd", [&] {
      const ContainerdConfig config(files.containerd);
      findings.push_back(CheckProxyPlugin(config));
      CheckPulls(config, findings);
    });
  }
  if (files.docker || FindOnPath("dockerd"))
    check("docker", [&] { findings.push_back(CheckDocker(files.docker)); });
  return findings;
}

}  // namespace dsec

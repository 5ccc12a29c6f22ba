#include "tools/common/setting_definitions.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

using Values = std::vector<std::string>;

// RocksDB's own files need some room, and a single read may need a few chunks.
constexpr uint64_t kSmallestCache = kMiB;

std::string DefaultRoot() {
  if (geteuid() == 0) return "/var/lib/dsec";
  return Variable("XDG_DATA_HOME").value_or(Variable("HOME").value_or("") + "/.local/share") +
         "/dsec";
}

void SetStores(Settings& settings, const Values& values) {
  for (const std::string& store : values) settings.stores.push_back(StoreLocation(store));
}

void SetCacheSize(Settings& settings, const Values& values) {
  settings.cache_size = ParseSize(values.back());
  if (settings.cache_size < kSmallestCache) {
    Fail(ErrorKind::kUsage, "'{}' is too small for a cache; give at least 1M", values.back());
  }
}

void SetDriver(Settings& settings, const Values& values) {
  settings.driver = values.back();
  if (std::ranges::count(Values{"auto", "file", "loop", "fuse"}, settings.driver) == 0) {
    Fail(ErrorKind::kUsage, "'{}' is not a driver; choose auto, file, loop or fuse",
         settings.driver);
  }
}

void SetMetricsListen(Settings& settings, const Values& values) {
  const std::string& text = values.back();
  if (text == "off") return;
  const size_t colon = text.rfind(':');
  const std::string host = colon == std::string::npos ? "127.0.0.1" : text.substr(0, colon);
  uint64_t port = 0;
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) != 1 ||
      !BestEffort([&] { port = ParseCount(text.substr(colon + 1), 1, 65535); })) {
    Fail(ErrorKind::kUsage, "'{}' is not an address; write off, a port, or one like 0.0.0.0:9477",
         text);
  }
  settings.metrics_listen = fmt::format("{}:{}", host, port);
}

bool IsOn(std::string_view text) {
  if (text != "on" && text != "off") Fail(ErrorKind::kUsage, "'{}' is neither on nor off", text);
  return text == "on";
}

void SetProfiles(Settings& settings, const Values& values) {
  const std::string& text = values.back();
  if (text != "on" && text != "use" && text != "off")
    Fail(ErrorKind::kUsage, "'{}' is not on, use or off", text);
  settings.uses_profiles = text != "off";
  settings.records_profiles = text == "on";
}

template <Duration Settings::* kField>
void SetDuration(Settings& settings, const Values& values) {
  settings.*kField = ParseDuration(values.back());
}

template <auto kField>
void SetText(Settings& settings, const Values& values) {
  settings.*kField = Trim(values.back());
}

std::vector<SettingDefinition> NodeDefinitions() {
  return {
      {"root", "DIR", "The directory for the node's state", nullptr,
       [](Settings& settings, const Values& values) {
         settings.root = AbsoluteDirectory(values.back());
       }},
      {"store", "STORE", "A directory, or an s3:// or http(s):// URL; repeat it for fallbacks",
       nullptr, SetStores},
      {"cache_size", "SIZE", "The size limit of the node's chunk cache", "20G", SetCacheSize},
      {"driver", "NAME", "How layers are mounted: auto, file, loop or fuse", "auto", SetDriver},
      {"idle_timeout", "DURATION", "How long layers stay mounted after their last sandbox", "60s",
       SetDuration<&Settings::idle_timeout>},
      {"name_ttl", "DURATION", "How long a node caches the digest of a version other than latest",
       "10m", SetDuration<&Settings::name_ttl>},
      {"read_deadline", "DURATION", "How long a read waits for a failing store", "60s",
       SetDuration<&Settings::read_deadline>},
      {"profiles", "on|use|off",
       "Whether the node records profiles and uses them, or only uses them", "on", SetProfiles},
      {"metadata_ttl", "DURATION",
       "How long a node keeps the metadata of a layer that it does not use", "7d",
       SetDuration<&Settings::metadata_ttl>},
      {"metrics_listen", "[HOST:]PORT", "Where the daemon serves Prometheus metrics", "off",
       SetMetricsListen},
      {"url", "URLS", "The server's URL; several, separated by commas, are tried in turn", "",
       SetText<&Settings::url>},
      {"token", "TOKEN", "The token that authenticates to the server", "",
       SetText<&Settings::token>},
      {"ca_file", "FILE", "The CA certificates that verify an https server, as PEM", "",
       SetText<&Settings::ca_file>},
  };
}

template <std::string ServerSettings::* kField>
void SetServerText(Settings& settings, const Values& values) {
  settings.server.*kField = Trim(values.back());
}

template <uint64_t ServerSettings::* kField>
void SetSize(Settings& settings, const Values& values) {
  settings.server.*kField = ParseSize(values.back());
}

template <uint64_t ServerSettings::* kField, uint64_t kMost, uint64_t kLeast = 0>
void SetCount(Settings& settings, const Values& values) {
  settings.server.*kField = ParseCount(values.back(), kLeast, kMost);
}

template <double ServerSettings::* kField>
void SetRatio(Settings& settings, const Values& values) {
  const std::string_view text = Trim(values.back());
  double& number = settings.server.*kField;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && rest == text.end() && number > 0 && number <= 1e5) return;
  Fail(ErrorKind::kUsage, "'{}' is not a number above 0 and up to 100000, such as 1.5", text);
}

template <bool ServerSettings::* kField>
void SetSwitch(Settings& settings, const Values& values) {
  settings.server.*kField = IsOn(values.back());
}

template <Duration ServerSettings::* kField>
void SetServerDuration(Settings& settings, const Values& values) {
  settings.server.*kField = ParseDuration(values.back());
}

void SetAccelerator(Settings& settings, const Values& values) {
  const std::string& name = settings.server.vm_accelerator = values.back();
  if (std::ranges::count(Values{"auto", "kvm", "tcg"}, name) == 0) {
    Fail(ErrorKind::kUsage, "'{}' is not an accelerator; choose auto, kvm or tcg", name);
  }
}

void SetServices(Settings& settings, const Values& values) {
  for (const std::string& value : values) {
    if (value.empty()) continue;
    const size_t equals = value.find('=');
    if (equals == 0 || equals == std::string::npos) {
      Fail(ErrorKind::kUsage, "'{}' is not a service; write one like pypi=tcp:10.0.0.5:3141",
           value);
    }
    settings.server.services[value.substr(0, equals)].push_back(value.substr(equals + 1));
  }
}

std::vector<SettingDefinition> ServerDefinitions() {
  using Server = ServerSettings;
  return {
      {"listen", "HOST:PORT", "The address that the server listens on", "127.0.0.1:7477",
       SetServerText<&Server::listen>},
      {"tls_certificate", "FILE", "A PEM certificate chain, for TLS", "",
       SetServerText<&Server::tls_certificate>},
      {"tls_key", "FILE", "The private key of the TLS certificate", "",
       SetServerText<&Server::tls_key>},
      {"overcommit", "RATIO",
       "The most that sandboxes' memory limits may add up to, as a multiple of the machine's "
       "memory",
       "16", SetRatio<&Server::overcommit>},
      {"max_sandboxes", "N", "The most sandboxes that may exist at once", "4096",
       SetCount<&Server::max_sandboxes, 1'000'000>},
      {"memory_reserve", "SIZE", "Start no sandbox while less memory than this is available",
       "512M", SetSize<&Server::memory_reserve>},
      {"pool_size", "N", "The most sandboxes of one kind to prepare in advance", "8",
       SetCount<&Server::pool_size, 1024>},
      {"log_size", "SIZE",
       "The size limit of a sandbox's log, and of all removed sandboxes' logs together", "10G",
       SetSize<&Server::log_size>},
      {"log_ttl", "DURATION", "How long a removed sandbox's log is kept", "7d",
       SetServerDuration<&Server::log_ttl>},
      {"default_memory", "SIZE", "A sandbox's default memory limit", "2G",
       SetSize<&Server::default_memory>},
      {"default_cpus", "N", "A sandbox's default CPU limit", "2", SetRatio<&Server::default_cpus>},
      {"default_pids", "N", "A sandbox's default limit of processes and threads", "1024",
       SetCount<&Server::default_pids, INT32_MAX>},
      {"default_disk", "SIZE", "A sandbox's default disk size", "10G",
       SetSize<&Server::default_disk>},
      {"default_output", "SIZE", "How much of each output stream of a command is kept by default",
       "1M", SetSize<&Server::default_output>},
      {"service", "NAME=RULE",
       "A network rule that allowlists can refer to by name; may be repeated", "", SetServices},
      {"cgroup", "PATH", "The parent cgroup of sandboxes; the server's own by default", "",
       SetServerText<&Server::cgroup>},
      {"guest_dir", "DIR", "Where the kernels of VMs are kept", nullptr,
       [](Settings& settings, const Values& values) {
         settings.server.guest_directory = AbsoluteDirectory(values.back());
       }},
      {"vm_accelerator", "NAME", "How VMs run: kvm, tcg, or auto to choose by a trial boot", "auto",
       SetAccelerator},
      {"vm_boot_timeout", "DURATION",
       "How long a guest may take to boot, or fail to respond afterwards", "3m",
       SetServerDuration<&Server::vm_boot_timeout>},
      {"vm_templates", "on|off", "Whether VMs start from a saved guest", "on",
       SetSwitch<&Server::vm_templates>},
      {"vm_dax", "on|off", "Whether guests map layers as memory, or read them as disks", "on",
       SetSwitch<&Server::vm_dax>},
      {"vm_reclaim", "on|off", "Whether guests give back memory that they do not use", "on",
       SetSwitch<&Server::vm_reclaim>},
      {"vm_merge_pages", "on|off", "Whether KSM may merge identical pages of guests", "off",
       SetSwitch<&Server::vm_merge_pages>},
      {"projects_file", "FILE", "The file that lists projects, with their tokens and quotas",
       nullptr, SetServerText<&Server::projects_file>},
  };
}

void SetTier(Settings& settings, const Values& values) {
  const std::string& tier = settings.server.tier = Trim(values.back());
  if (tier != "local" && tier != "cloud")
    Fail(ErrorKind::kUsage, "'{}' is not a tier; choose local or cloud", tier);
}

void SetLease(Settings& settings, const Values& values) {
  const Duration lease = settings.server.lease = ParseDuration(values.back());
  if (lease < std::chrono::seconds(5) || lease > std::chrono::minutes(10))
    Fail(ErrorKind::kUsage, "'{}' is out of range for a lease; give from 5s to 10m", values.back());
}

void SetOverflow(Settings& settings, const Values& values) {
  const std::string_view text = Trim(values.back());
  double percent = -1;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), percent);
  if (Trim({rest, text.end()}) != "%" || !(percent >= 0 && percent <= 100))
    Fail(ErrorKind::kUsage, "'{}' is not a share; write one from 0% to 100%", text);
  settings.server.overflow_at = percent / 100;
}

std::vector<SettingDefinition> FleetDefinitions() {
  using Server = ServerSettings;
  return {
      {"etcd", "URLS", "Join a fleet through these etcd members, separated by commas", "",
       [](Settings& settings, const Values& values) { settings.server.etcd = Join(values, ","); }},
      {"etcd_ca_file", "FILE", "The CA certificates that verify etcd, as PEM", "",
       SetServerText<&Server::etcd_ca_file>},
      {"etcd_certificate", "FILE", "A PEM certificate that authenticates this node to etcd", "",
       SetServerText<&Server::etcd_certificate>},
      {"etcd_key", "FILE", "The private key of the etcd certificate", "",
       SetServerText<&Server::etcd_key>},
      {"etcd_user", "NAME", "The user name for etcd", "", SetServerText<&Server::etcd_user>},
      {"etcd_password", "PASSWORD", "The password of the etcd user", "",
       SetServerText<&Server::etcd_password>},
      {"fleet", "NAME", "The fleet to join, if several share the etcd", "default",
       SetServerText<&Server::fleet>},
      {"node_name", "NAME",
       "This node's name, which is the suffix of its sandboxes' ids in a fleet", nullptr,
       SetServerText<&Server::node_name>},
      {"advertise", "URL", "The URL at which other nodes reach this one, if not its listen address",
       "", SetServerText<&Server::advertise>},
      {"tier", "local|cloud",
       "This node's tier; cloud nodes get sandboxes only when the local tier overflows", "local",
       SetTier},
      {"lease", "DURATION", "How soon a dead node's sandboxes are reported as lost", "10s",
       SetLease},
      {"placement_choices", "N", "Place each sandbox on the least loaded of this many random nodes",
       "2", SetCount<&Server::placement_choices, 1024, 1>},
      {"overflow_at", "PERCENT",
       "Send sandboxes to cloud nodes when the local tier is fuller than this", "80%", SetOverflow},
  };
}

// Returns the host name, reduced to the characters and length that a node name allows.
std::string HostName() {
  char buffer[HOST_NAME_MAX + 1] = {};
  gethostname(buffer, HOST_NAME_MAX);
  std::string name(buffer, std::min<size_t>(std::strcspn(buffer, "."), 63));
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; });
  return name.empty() || name[0] == '-' ? "node" : name;
}

}  // namespace

std::optional<std::string> Variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string SettingDefinition::FlagName() const {
  std::string name = "--" + key;
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string SettingDefinition::VariableName() const {
  std::string name = "DSEC_" + key;
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

std::string ComputeDefault(const std::string& key, const Settings& so_far) {
  if (key == "root") return DefaultRoot();
  if (key == "node_name") return HostName();
  if (key == "projects_file") return so_far.root / "server/projects.json";
  return so_far.root / (key == "guest_dir" ? "guest" : "store");
}

const std::vector<SettingDefinition>& SettingDefinitions() {
  static const std::vector<SettingDefinition> definitions = [] {
    std::vector<SettingDefinition> all = NodeDefinitions();
    const size_t first_of_servers = all.size();
    std::ranges::move(ServerDefinitions(), std::back_inserter(all));
    std::ranges::move(FleetDefinitions(), std::back_inserter(all));
    for (size_t i = first_of_servers; i < all.size(); ++i) all[i].is_server_setting = true;
    return all;
  }();
  return definitions;
}

}  // namespace dsec

#include "tools/common/settings.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

using Values = std::vector<std::string>;

constexpr const char* kDefaultFile = "/etc/dsec/config.json";
constexpr size_t kMaxFileBytes = kMiB;
// RocksDB's own files need some room, and a single read may need a few chunks.
constexpr uint64_t kSmallestCache = kMiB;

std::optional<std::string> Variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string DefaultRoot(const Settings& /*so_far*/) {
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

void SetProfiles(Settings& settings, const Values& values) {
  if (values.back() != "on" && values.back() != "off") {
    Fail(ErrorKind::kUsage, "'{}' is neither on nor off", values.back());
  }
  settings.profiles = values.back() == "on";
}

template <Duration Settings::* kField>
void SetDuration(Settings& settings, const Values& values) {
  settings.*kField = ParseDuration(values.back());
}

template <auto kField>
void SetText(Settings& settings, const Values& values) {
  settings.*kField = Trim(values.back());
}

std::string Unset(const Settings& /*so_far*/) { return ""; }

struct Definition {
  std::string key;
  const char* value;
  const char* help;
  std::string (*fallback)(const Settings& so_far);
  void (*set)(Settings&, const Values&);

  std::string FlagName() const {
    std::string name = "--" + key;
    std::ranges::replace(name, '_', '-');
    return name;
  }
  std::string VariableName() const {
    std::string name = "DSEC_" + key;
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
  }
};

const std::vector<Definition>& Definitions() {
  static const std::vector<Definition> definitions = {
      {"root", "DIR", "The node's state", DefaultRoot,
       [](Settings& settings, const Values& values) {
         settings.root = AbsoluteDirectory(values.back());
       }},
      {"store", "STORE", "A directory, or an s3:// or http(s):// URL; repeat it for fallbacks",
       [](const Settings& so_far) { return (so_far.root / "store").native(); }, SetStores},
      {"cache_size", "SIZE", "The bound of the node's chunk cache",
       [](const Settings&) { return std::string("20G"); }, SetCacheSize},
      {"driver", "NAME", "How layers are mounted: auto, file, loop or fuse",
       [](const Settings&) { return std::string("auto"); }, SetDriver},
      {"idle_timeout", "DURATION", "How long layers stay mounted after their last sandbox",
       [](const Settings&) { return std::string("60s"); }, SetDuration<&Settings::idle_timeout>},
      {"name_ttl", "DURATION", "How long a fixed version's name is trusted without asking again",
       [](const Settings&) { return std::string("10m"); }, SetDuration<&Settings::name_ttl>},
      {"read_deadline", "DURATION", "How long a read waits for a failing store",
       [](const Settings&) { return std::string("60s"); }, SetDuration<&Settings::read_deadline>},
      {"profiles", "on|off", "Whether mounts fetch ahead by profile",
       [](const Settings&) { return std::string("on"); }, SetProfiles},
      {"metadata_ttl", "DURATION",
       "How long a node keeps the metadata of a layer that it does not use",
       [](const Settings&) { return std::string("7d"); }, SetDuration<&Settings::metadata_ttl>},
      {"metrics_listen", "[HOST:]PORT", "Where the daemon answers Prometheus",
       [](const Settings&) { return std::string("off"); }, SetMetricsListen},
      {"url", "URLS", "The server; several between commas are tried in turn", Unset,
       SetText<&Settings::url>},
      // No command offers it as a flag, which every user could read.
      {"token", "TOKEN", "What the server demands", Unset, SetText<&Settings::token>},
      {"ca_file", "FILE", "The authorities that vouch for an https server, as PEM", Unset,
       SetText<&Settings::ca_file>},
  };
  return definitions;
}

Values ValuesOf(const std::string& key, const nlohmann::json& value) {
  if (value.is_string()) return {value.get<std::string>()};
  if (value.is_number() && key != "store" && key != "root") return {value.dump()};
  const auto is_string = [](const nlohmann::json& item) { return item.is_string(); };
  if (key == "store" && value.is_array() && !value.empty() &&
      std::all_of(value.begin(), value.end(), is_string)) {
    return value.get<Values>();
  }
  Fail("\"{}\" cannot be {}; write its value as a string", key, value.dump().substr(0, 80));
}

SettingFlags ParseFile(const std::string& text) {
  if (Trim(text).empty()) return {};
  Values keys;
  for (const Definition& definition : Definitions()) keys.push_back(definition.key);
  Values seen;
  const auto check_key = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& item) {
    if (depth > 2) Fail("it is nested too deeply; write an object of keys and values");
    if (event != nlohmann::json::parse_event_t::key || depth != 1) return true;
    const auto key = item.get<std::string>();
    if (std::ranges::count(keys, key) == 0) {
      Fail("unknown key \"{}\"; the keys are {}", key, Join(keys, ", "));
    }
    if (std::ranges::count(seen, key) != 0) Fail("\"{}\" stands twice; remove one", key);
    seen.push_back(key);
    return true;
  };
  nlohmann::json document;
  try {
    document = nlohmann::json::parse(text, check_key, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    Fail("{}; correct the JSON", reason.substr(reason.find("] ") + 2));
  }
  if (!document.is_object()) Fail("write an object, like {{\"cache_size\": \"200G\"}}");
  SettingFlags values;
  for (const auto& [key, value] : document.items()) values[key] = ValuesOf(key, value);
  // A relative path would mean another place in each working directory.
  for (const char* key : {"root", "store", "ca_file"}) {
    if (!values.contains(key)) continue;
    for (const std::string& path : values[key]) {
      if (path.starts_with('/') || path.find("://") != std::string::npos) continue;
      Fail("\"{}\": '{}' is a relative path; write one that starts with /", key, path);
    }
  }
  return values;
}

SettingFlags ReadSettingsFile(const Path& path, bool required) {
  const auto bytes = ReadFileIfExists(path, kMaxFileBytes);
  if (!bytes && required) {
    Fail("the settings file {} does not exist; make it, or unset DSEC_CONFIG", path.native());
  }
  try {
    return ParseFile(DecodeTextFile(bytes.value_or("")));
  } catch (const Error& error) {
    throw error.Within(path);
  }
}

const SettingFlags& AddFlags(Command& command, const Values& keys) {
  auto& flags = command.State<SettingFlags>();
  for (const Definition& definition : Definitions()) {
    if (std::ranges::count(keys, definition.key) == 0) continue;
    command.Option(definition.FlagName(), definition.value, flags[definition.key],
                   fmt::format("{} ({})", definition.help, definition.VariableName()));
  }
  return flags;
}

}  // namespace

Path AbsoluteDirectory(const std::string& text) {
  if (text.empty()) Fail(ErrorKind::kUsage, "the path is empty; name a directory");
  const Path path = std::filesystem::weakly_canonical(std::filesystem::absolute(text));
  return path.has_filename() ? path : path.parent_path();
}

const std::vector<std::string>& StoresToWrite(const Settings& settings) {
  // If this fails, so does the first write, with a better message.
  if (settings.stores.front() == settings.root / "store")
    BestEffort([&] { MakeDirectories(settings.stores.front(), 0700); });
  return settings.stores;
}

std::string StoreLocation(const std::string& text) {
  return text.find("://") != std::string::npos ? text : AbsoluteDirectory(text).native();
}

const SettingFlags& AddSettingFlags(Command& command, const std::vector<std::string>& more_keys) {
  Values keys = {"root", "store"};
  keys.insert(keys.end(), more_keys.begin(), more_keys.end());
  return AddFlags(command, keys);
}

const SettingFlags& AddRootFlag(Command& command, const Values& more_keys) {
  Values keys = more_keys;
  keys.emplace_back("root");
  return AddFlags(command, keys);
}

Settings LoadSettings(const SettingFlags& flags, bool flags_only) {
  const auto chosen_file = Variable("DSEC_CONFIG");
  const std::string file = chosen_file.value_or(kDefaultFile);
  const SettingFlags from_file =
      flags_only ? SettingFlags() : ReadSettingsFile(file, chosen_file.has_value());
  Settings settings;
  for (const Definition& definition : Definitions()) {
    const std::string& key = definition.key;
    Settings::Origin origin{key, {definition.fallback(settings)}, "default"};
    if (flags.contains(key) && !flags.at(key).empty()) {
      origin = {key, flags.at(key), definition.FlagName()};
    } else if (const auto variable = Variable(definition.VariableName()); variable && !flags_only) {
      origin = {key, {*variable}, definition.VariableName()};
    } else if (from_file.contains(key)) {
      origin = {key, from_file.at(key), file};
    }
    try {
      definition.set(settings, origin.values);
    } catch (const Error& error) {
      if (origin.source == file) Fail("{}: \"{}\": {}", file, key, error.what());
      throw error.Within(origin.source);
    }
    settings.origins.push_back(std::move(origin));
  }
  return settings;
}

}  // namespace dsec

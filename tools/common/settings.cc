#include "tools/common/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "layerstore/core/store_address.h"
#include "tools/common/setting_definitions.h"

namespace dsec {
namespace {

using Values = std::vector<std::string>;

constexpr const char* kDefaultFile = "/etc/dsec/config.json";
constexpr size_t kMaxFileBytes = kMiB;

Values ValuesOf(const std::string& key, const nlohmann::json& value) {
  if (value.is_string()) return {value.get<std::string>()};
  if (value.is_number() && key != "store" && key != "root") return {value.dump()};
  const auto is_string = [](const nlohmann::json& item) { return item.is_string(); };
  if (IsListSetting(key) && value.is_array() && !value.empty() &&
      std::all_of(value.begin(), value.end(), is_string)) {
    return value.get<Values>();
  }
  Fail("\"{}\" cannot be {}; write its value as a string", key, value.dump().substr(0, 80));
}

SettingFlags ParseFile(const std::string& text) {
  // An empty file most often means that writing it failed, so it is not taken for the defaults.
  if (Trim(text).empty()) Fail("it is empty; write {{}} for the default settings, or remove it");
  Values keys;
  for (const SettingDefinition& definition : SettingDefinitions()) keys.push_back(definition.key);
  Values seen;
  const auto check_key = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& item) {
    if (depth > 2) Fail("the JSON is nested too deeply; write an object of keys and values");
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
  // A relative path would mean a different file in each working directory.
  for (const char* key : {"root", "store", "ca_file", "tls_certificate", "tls_key", "projects_file",
                          "etcd_ca_file", "etcd_certificate", "etcd_key"}) {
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
  // Users give /dev/null to mean that there is no settings file.
  if (!bytes || (bytes->empty() && is_character_file(path))) return {};
  try {
    return ParseFile(DecodeTextFile(*bytes));
  } catch (const Error& error) {
    throw error.Within(path);
  }
}

const SettingFlags& AddFlags(Command& command, const Values& keys) {
  auto& flags = command.State<SettingFlags>();
  for (const SettingDefinition& definition : SettingDefinitions()) {
    if (std::ranges::count(keys, definition.key) == 0) continue;
    command.Option(definition.FlagName(), definition.value, flags[definition.key],
                   fmt::format("{} ({})", definition.help, definition.VariableName()));
  }
  return flags;
}

}  // namespace

Path AbsoluteDirectory(const std::string& text) {
  if (text.empty()) Fail(ErrorKind::kUsage, "the path is empty; name a directory");
  // A '~' arrives unexpanded from --store=~/x or from a systemd unit.
  if (text == "~" || text.starts_with("~/"))
    Fail(ErrorKind::kUsage, "'{}' would be a directory named ~; write the path in full", text);
  const Path path = std::filesystem::weakly_canonical(std::filesystem::absolute(text));
  return path.has_filename() ? path : path.parent_path();
}

void RequireParent(const std::string& location) {
  const Path parent = Path(location).parent_path();
  std::error_code ignored;
  if (!location.starts_with('/') ||
      status(parent, ignored).type() != std::filesystem::file_type::not_found)
    return;
  Fail("{} cannot be made, since {} does not exist; check the path, or make that directory first",
       location, parent.native());
}

bool HasDefaultStore(const Settings& settings) {
  return settings.stores.front() == settings.root / "store";
}

const std::vector<std::string>& StoresToWrite(const Settings& settings) {
  if (!HasDefaultStore(settings)) {
    RequireParent(settings.stores.front());
    return settings.stores;
  }
  if (settings.origins.front().source != "default") RequireParent(settings.root);
  // If this fails, the first write fails too, and gives a better message.
  BestEffort([&] { MakeDirectories(settings.stores.front(), 0700); });
  return settings.stores;
}

std::string StoreLocation(const std::string& text) {
  if (text.find("://") != std::string::npos) return text;
  // Whatever stands before an '@' may be a password.
  const std::string shown = text.substr(text.rfind('@') + 1);
  if (text.find(':') < text.find('/') || text.starts_with("s3//") || text.starts_with("http//") ||
      text.starts_with("https//")) {
    Fail(ErrorKind::kUsage,
         "'{}' is not a URL; write s3://BUCKET/PREFIX or https://HOST/PATH, or ./ before a "
         "directory",
         shown);
  }
  return AbsoluteDirectory(text);
}

const SettingFlags& AddSettingFlags(Command& command, const std::vector<std::string>& more_keys) {
  Values keys = {"root", "store"};
  keys.insert(keys.end(), more_keys.begin(), more_keys.end());
  return AddFlags(command, keys);
}

const SettingFlags& AddServerFlags(Command& command) {
  Values keys = {"root", "store", "driver", "idle_timeout", "ca_file"};
  for (const SettingDefinition& definition : SettingDefinitions()) {
    if (definition.is_server_setting && !IsSecretSetting(definition.key))
      keys.push_back(definition.key);
  }
  return AddFlags(command, keys);
}

std::vector<std::string> AsArguments(const SettingFlags& flags) {
  Values arguments;
  for (const SettingDefinition& definition : SettingDefinitions()) {
    if (!flags.contains(definition.key)) continue;
    for (const std::string& value : flags.at(definition.key)) {
      arguments.insert(arguments.end(), {definition.FlagName(), value});
    }
  }
  return arguments;
}

bool IsSecretSetting(const std::string& key) { return key == "token" || key == "etcd_password"; }

bool IsListSetting(const std::string& key) {
  return key == "store" || key == "service" || key == "etcd";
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
  for (const SettingDefinition& definition : SettingDefinitions()) {
    const std::string& key = definition.key;
    Settings::Origin origin{key,
                            {definition.default_value != nullptr ? definition.default_value
                                                                 : ComputeDefault(key, settings)},
                            "default"};
    if (flags.contains(key) && !flags.at(key).empty()) {
      origin = {key, flags.at(key), definition.FlagName()};
    } else if (const auto stores = Variable(kParentStoresVariable); stores && key == "store") {
      origin = {key, DecodeParentStores(*stores), "the program that started this one"};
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

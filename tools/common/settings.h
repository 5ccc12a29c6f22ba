// Loads the programs' settings. Each comes from a flag, an environment variable, the settings file
// or a default, in that order of precedence.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/units.h"
#include "tools/common/command_line.h"

namespace dsec {

constexpr const char* kSnapshotterSocket = "/run/dsec/snapshotter.sock";

// The settings that only `dsec serve` uses. A string that is not set is empty.
struct ServerSettings {
  std::string listen;
  std::string tls_certificate;
  std::string tls_key;
  double overcommit = 0;
  uint64_t max_sandboxes = 0;
  uint64_t memory_reserve = 0;
  uint64_t pool_size = 0;
  uint64_t log_size = 0;
  Duration log_ttl{};
  uint64_t default_memory = 0;
  double default_cpus = 0;
  uint64_t default_pids = 0;
  uint64_t default_disk = 0;
  uint64_t default_output = 0;
  std::map<std::string, std::vector<std::string>> services;
  std::string cgroup;
  Path guest_directory;  // Absolute.
  std::string vm_accelerator;
  Duration vm_boot_timeout{};
  bool vm_templates = false;
  bool vm_dax = false;
  bool vm_reclaim = false;
  bool vm_merge_pages = false;
  std::string projects_file;
  std::string node_name;
  std::string tier;
  std::string advertise;
  std::string etcd;  // A comma-separated list of URLs.
  std::string etcd_ca_file;
  std::string etcd_certificate;
  std::string etcd_key;
  std::string etcd_user;
  std::string etcd_password;
  std::string fleet;
  Duration lease{};
  uint64_t placement_choices = 0;
  double overflow_at = 0;
};

struct Settings {
  Path root;                        // Absolute.
  std::vector<std::string> stores;  // Never empty. Directories are absolute.
  uint64_t cache_size = 0;
  std::string driver;
  Duration idle_timeout{};
  Duration name_ttl{};
  Duration read_deadline{};
  bool uses_profiles = true;
  bool records_profiles = true;
  Duration metadata_ttl{};
  std::string metrics_listen;  // HOST:PORT, or empty.
  // How clients find a server. Each may be empty.
  std::string url;  // A comma-separated list.
  std::string token;
  Path ca_file;
  ServerSettings server;

  Path index_copies() const { return root / "index"; }

  struct Origin {
    std::string key;
    std::vector<std::string> values;
    std::string source;  // Such as "--root", "DSEC_ROOT", the file's path, or "default".
  };
  std::vector<Origin> origins;
};

// The flags that were given, by the settings' keys.
using SettingFlags = std::map<std::string, std::vector<std::string>>;

// Adds --root, --store, and a flag for each of `more_keys`.
const SettingFlags& AddSettingFlags(Command& command,
                                    const std::vector<std::string>& more_keys = {});

// Adds the flags of `dsec serve`.
const SettingFlags& AddServerFlags(Command& command);
// Turns the flags back into arguments, to pass them to another program.
std::vector<std::string> AsArguments(const SettingFlags& flags);

// A secret setting is never printed, and has no flag, because every user can read a command line.
bool IsSecretSetting(const std::string& key);
// Whether the setting collects repeated values. For other settings, the last value wins.
bool IsListSetting(const std::string& key);

// As AddSettingFlags(), without --store.
const SettingFlags& AddRootFlag(Command& command, const std::vector<std::string>& more_keys = {});

// A bad value is an error that names where it came from. `flags_only` skips the variables and
// the file.
Settings LoadSettings(const SettingFlags& flags, bool flags_only = false);

// Throws if `location` is a directory whose parent does not exist, since it is most likely
// mistyped.
void RequireParent(const std::string& location);
bool HasDefaultStore(const Settings& settings);

// Returns the stores for a command that writes to the first one. If that is the default store, it
// is created with no access for other users.
const std::vector<std::string>& StoresToWrite(const Settings& settings);

// Returns a URL unchanged, and applies AbsoluteDirectory() to anything else.
std::string StoreLocation(const std::string& text);

// Returns an absolute path without links, "." or a trailing slash. The directory need not exist.
Path AbsoluteDirectory(const std::string& text);

}  // namespace dsec

// Settings come from a flag, else a variable, else the settings file, else a default.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/units.h"
#include "tools/common/command_line.h"

namespace dsec {

// Those that only `dsec serve` uses. Text that is not set is empty.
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
  std::string etcd;  // Several may stand between commas.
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
  bool profiles = true;
  Duration metadata_ttl{};
  std::string metrics_listen;  // HOST:PORT, or empty.
  // How clients find a server. Each may be empty.
  std::string url;  // Several may stand between commas.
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
// The same flags, for another program.
std::vector<std::string> AsArguments(const SettingFlags& flags);

// No command has it as a flag, which every user could read, and none prints it.
bool IsSecretSetting(const std::string& key);
// Whether its values add up. Of any other, the last one wins.
bool IsListSetting(const std::string& key);

// As AddSettingFlags(), without --store.
const SettingFlags& AddRootFlag(Command& command, const std::vector<std::string>& more_keys = {});

// A bad value is an error that names where it came from. `flags_only` skips the variables and
// the file.
Settings LoadSettings(const SettingFlags& flags, bool flags_only = false);

// Refuses a directory that could be made only with its parents, which is most likely mistyped.
void RequireParent(const std::string& location);
bool HasDefaultStore(const Settings& settings);

// The stores, for a command that writes to the first. The default one is made closed to other
// users.
const std::vector<std::string>& StoresToWrite(const Settings& settings);

// A URL as it is, or else AbsoluteDirectory().
std::string StoreLocation(const std::string& text);

// With no link, no "." and no slash at the end. It need not exist.
Path AbsoluteDirectory(const std::string& text);

}  // namespace dsec

#include "tools/mount.dsec/options.h"

#include <sys/mount.h>

#include <algorithm>

#include "base/error.h"

namespace dsec {
namespace {

// These options are accepted and ignored. They are meant for programs that read fstab, or concern
// access times, which layers do not keep.
constexpr std::string_view kWithoutEffect[] = {
    "",         "_netdev",     "async",      "atime",         "auto",    "comment", "defaults",
    "diratime", "group",       "lazytime",   "loud",          "noatime", "noauto",  "nodiratime",
    "nofail",   "nolazytime",  "norelatime", "nostrictatime", "nouser",  "owner",   "relatime",
    "silent",   "strictatime", "user",       "users"};

// As in mount(8), double quotes keep a comma in a value.
std::vector<std::string> SplitOptions(const std::string& list) {
  std::vector<std::string> options(1);
  bool quoted = false;
  for (const char letter : list) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      options.emplace_back();
    } else {
      options.back() += letter;
    }
  }
  if (quoted) Fail(ErrorKind::kUsage, "-o {} has a quote that is not closed", list);
  return options;
}

bool ApplySwitch(const std::string& name, ParsedOptions& parsed) {
  MountOptions& options = parsed.mount;
  constexpr std::pair<std::string_view, uint64_t> kPermissions[] = {
      {"dev", MOUNT_ATTR_NODEV}, {"suid", MOUNT_ATTR_NOSUID}, {"exec", MOUNT_ATTR_NOEXEC}};
  for (const auto& [permission, denial] : kPermissions) {
    // mount(8) treats `suid` and `dev` as defaults and never passes them on, so users need the
    // allow_ forms.
    const bool allows = name == permission || name == fmt::format("allow_{}", permission);
    if (!allows && name != fmt::format("no{}", permission)) continue;
    options.attributes = allows ? options.attributes & ~denial : options.attributes | denial;
    return true;
  }
  if (name == "ro" || name == "rw") options.read_only = name == "ro";
  if (name == "remount") parsed.remount = true;
  return name == "ro" || name == "rw" || name == "remount";
}

// Returns false if the option is unknown.
bool ApplyOption(const std::string& option, ParsedOptions& parsed) {
  const size_t equals = option.find('=');
  const std::string name = option.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : option.substr(equals + 1);
  if (ApplySwitch(option, parsed) || std::ranges::count(kWithoutEffect, name) > 0 ||
      name.starts_with("x-") || name.starts_with("X-")) {
    return true;
  }
  const bool is_setting = name == "store" || name == "root" || name == "driver";
  if (!is_setting && name != "upper" && name != "profile_from") return false;
  if (value.empty()) Fail(ErrorKind::kUsage, "the option {0} needs a value; write {0}=…", name);
  if (is_setting) {
    parsed.settings[name].push_back(value);
  } else if (name == "upper") {
    parsed.mount.upper = AbsoluteDirectory(value);
  } else {
    parsed.mount.profile_from = value;
  }
  return true;
}

}  // namespace

ParsedOptions ParseMountOptions(const std::vector<std::string>& lists, SettingFlags settings,
                                bool sloppy) {
  // Default to nodev and nosuid, because an image may be untrusted and every user of the machine
  // can reach the mount.
  ParsedOptions parsed{.mount = {.attributes = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID},
                       .settings = std::move(settings)};
  for (const std::string& list : lists) {
    for (const std::string& option : SplitOptions(list)) {
      if (ApplyOption(option, parsed) || sloppy) continue;
      Fail(ErrorKind::kUsage,
           "unknown option '{}'; the options are ro, rw, allow_dev, allow_suid, noexec, remount, "
           "store=, root=, upper=, driver= and profile_from=",
           option);
    }
  }
  return parsed;
}

}  // namespace dsec

// The table of all settings, with each one's name, default and help text.
#pragma once

#include "tools/common/settings.h"

namespace dsec {

struct SettingDefinition {
  std::string key;
  const char* value;
  const char* help;
  const char* default_value;  // The default, or null if ComputeDefault() computes it.
  void (*set)(Settings&, const std::vector<std::string>& values);
  bool is_server_setting = false;

  std::string FlagName() const;
  std::string VariableName() const;
};

// An environment variable, unless it is unset or empty.
std::optional<std::string> Variable(const std::string& name);

// Settings are applied in this order, so a computed default can use earlier settings.
const std::vector<SettingDefinition>& SettingDefinitions();
std::string ComputeDefault(const std::string& key, const Settings& so_far);

}  // namespace dsec

// Each setting's name, default and meaning.
#pragma once

#include "tools/common/settings.h"

namespace dsec {

struct SettingDefinition {
  std::string key;
  const char* value;
  const char* help;
  const char* fallback;  // Null for those that ComputeDefault() knows.
  void (*set)(Settings&, const std::vector<std::string>& values);
  bool is_servers = false;

  std::string FlagName() const;
  std::string VariableName() const;
};

// An environment variable, unless it is unset or empty.
std::optional<std::string> Variable(const std::string& name);

// In the order in which they are set.
const std::vector<SettingDefinition>& SettingDefinitions();
std::string ComputeDefault(const std::string& key, const Settings& so_far);

}  // namespace dsec

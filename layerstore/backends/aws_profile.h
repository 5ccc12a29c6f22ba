// Reads a profile from the files that AWS's own tools read.
#pragma once

#include <map>
#include <string>

#include "layerstore/core/store_address.h"

namespace dsec {

struct AwsProfile {
  // An empty `name` means AWS_PROFILE, or else "default", which alone may be missing.
  static AwsProfile Read(const std::string& name, const StoreVariables& variables);

  // Returns an empty string for a key that is not set.
  std::string operator[](const std::string& key) const;

  std::string name;
  std::string origin;  // The profile and its file, for messages.
  std::map<std::string, std::string> values;
};

// Returns the first of `values` that is not empty.
std::string FirstOf(std::initializer_list<std::string> values);

}  // namespace dsec

// Helpers for the subcommands that show the contents of an environment.
#pragma once

#include <string>
#include <string_view>

#include "layerstore/read/stored_layer.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"

namespace dsec {

StoredTree LoadTree(const std::string& environment, const SettingFlags& flags);

[[noreturn]] void FailMissing(const std::string& environment, const std::string& path);

// Formats `"key": "bytes"`. If the bytes are not valid UTF-8, a `"key_hex"` member follows with the
// exact bytes. Listings are printed member by member, since a whole listing would be a large JSON
// value.
std::string JsonMember(std::string_view key, std::string_view bytes);

// Prints the items of a JSON array, one on each line.
class JsonArrayPrinter {
 public:
  void Add(std::string_view item);
  void End() const;

 private:
  bool empty_ = true;
};

// Uses the field names that `inspect` shows. Unset fields are null or empty.
Json DescribeDefaults(const ProcessDefaults& defaults);
// Returns null if the environment did not come from a container image.
Json DescribeImageConfiguration(const Environment& environment);

}  // namespace dsec

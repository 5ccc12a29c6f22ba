// What the subcommands that look into a tree share.
#pragma once

#include <string>
#include <string_view>

#include "layerstore/read/stored_layer.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"

namespace dsec {

StoredTree LoadTree(const std::string& environment, const SettingFlags& flags);

[[noreturn]] void FailMissing(const std::string& environment, const std::string& path);

// `"key": "bytes"`. Where JSON cannot hold the bytes, `"key_hex"` follows with the exact ones.
// Listings are printed member by member, since a whole one as a JSON value would be large.
std::string JsonMember(std::string_view key, std::string_view bytes);

// Prints the items of an array, one a line.
class JsonArrayPrinter {
 public:
  void Add(std::string_view item);
  void End() const;

 private:
  bool empty_ = true;
};

// By the names that `inspect` shows. What is unset is null or empty.
Json DescribeDefaults(const ProcessDefaults& defaults);
// Null if it did not come from a container image.
Json DescribeImageConfiguration(const Environment& environment);

}  // namespace dsec

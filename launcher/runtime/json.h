// JSON as the API has it.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <functional>
#include "base/units.h"

namespace dsec {

using Json = nlohmann::json;

// Anything malformed, or nested deeper than any request is, is a usage error.
Json ParseJson(std::string_view text);
// On one line. Bytes that are not UTF-8 are replaced.
std::string ToText(const Json& value);

// The same and a newline, in parts, so that a result with much output is never held twice.
void WriteLine(const Json& value, const std::function<void(std::string_view, bool last)>& write);

std::string ToBase64(std::string_view bytes);
std::optional<std::string> FromBase64(std::string_view text);

// Sets `name`, or `name`_base64 if they are not UTF-8, or are long and mostly need escapes.
void PutBytes(Json& object, const std::string& name, std::string_view bytes);
template <typename T>
void PutIfSet(Json& object, const char* name, const std::optional<T>& value) {
  if (value) object[name] = *value;
}

// Part of a user's text, fit for an error.
std::string Excerpt(std::string_view text);

// An object's fields, by type. Null counts as absent, and all errors are usage errors that name
// the field. The object must outlive this.
class Fields {
 public:
  Fields(const Json& object, std::string what);

  const Json* Any(const std::string& name);
  // None of these holds a NUL.
  std::optional<std::string> Text(const std::string& name, size_t most_bytes = SIZE_MAX);
  std::string RequiredText(const std::string& name);
  // The first is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& choices);
  std::vector<std::string> Texts(const std::string& name);
  std::map<std::string, std::string> TextMap(const std::string& name);

  // As PutBytes() writes them.
  std::optional<std::string> Bytes(const std::string& name);
  bool Flag(const std::string& name);
  std::optional<uint64_t> Count(const std::string& name, uint64_t least = 0,
                                uint64_t most = INT64_MAX);
  std::optional<double> Number(const std::string& name);
  std::optional<Duration> Seconds(const std::string& name);
  std::optional<Fields> Object(const std::string& name);
  std::vector<Fields> Objects(const std::string& name);

  // Refuses the fields that nobody asked for.
  void ExpectNoMore() const;
  [[noreturn]] void Refuse(const std::string& name, std::string_view wanted) const;

 private:
  std::string AsText(const std::string& name, const Json& value, std::string_view wanted) const;

  const Json* object_;
  std::string what_;
  std::set<std::string> asked_;
};

}  // namespace dsec

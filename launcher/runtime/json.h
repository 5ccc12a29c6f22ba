// Parses, validates and writes the JSON of the HTTP API and the trajectory logs.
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

// Throws a usage error if the text is malformed, or larger or deeper than any valid request.
Json ParseJson(std::string_view text);
// Returns the value on one line. Bytes that are not valid UTF-8 are replaced.
std::string ToText(const Json& value);

// Writes ToText(value) and a newline in parts, so that a large result is never in memory twice.
void WriteLine(const Json& value, const std::function<void(std::string_view, bool last)>& write);

// Sets the field `name`. If the bytes are not UTF-8, or are long and need many escapes, it sets
// `name`_base64 instead.
void PutBytes(Json& object, const std::string& name, std::string_view bytes);
template <typename T>
void PutIfSet(Json& object, const char* name, const std::optional<T>& value) {
  if (value) object[name] = *value;
}

// Shortens and escapes a user's text, so that it can be quoted in an error.
std::string Excerpt(std::string_view text);

// Reads the fields of a JSON object, and checks their types. A null field counts as absent. Every
// error is a usage error that names the field. The JSON object must outlive this reader.
class Fields {
 public:
  Fields(const Json& object, std::string what);

  const Json* Any(const std::string& name);
  // The functions that return text refuse text that contains a NUL.
  std::optional<std::string> Text(const std::string& name, size_t max_bytes = SIZE_MAX);
  std::string RequiredText(const std::string& name);
  // The first choice is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& choices);
  std::vector<std::string> Texts(const std::string& name);
  std::map<std::string, std::string> TextMap(const std::string& name);

  // Reads a field that PutBytes() wrote.
  std::optional<std::string> Bytes(const std::string& name);
  bool Flag(const std::string& name);
  std::optional<uint64_t> Count(const std::string& name, uint64_t least = 0,
                                uint64_t most = INT64_MAX);
  std::optional<double> Number(const std::string& name);
  std::optional<Duration> Seconds(const std::string& name);
  std::optional<Fields> Object(const std::string& name);
  std::vector<Fields> Objects(const std::string& name);

  // Throws if the object has a field that no call above has asked for.
  void ExpectNoMore() const;
  [[noreturn]] void Refuse(const std::string& name, std::string_view wanted) const;

 private:
  std::string AsText(const std::string& name, const Json& value, std::string_view wanted) const;

  const Json* object_;
  std::string what_;
  std::set<std::string> asked_;
};

}  // namespace dsec

#include "builder/oci/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dsec {
namespace {

using nlohmann::json;

// Real image documents nest 5 or 6 levels deep.
constexpr int kMaxDepth = 32;

// The JSON parser's callback could check the depth too, but makes long arrays take quadratic time.
void CheckDepth(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      Fail(ErrorKind::kDamaged, "the JSON nests deeper than the limit of {}", kMaxDepth);
    }
  }
}

const json& Member(const json& object, const std::string& key, json::value_t type) {
  static const json absent;
  if (!object.is_object() && !object.is_null()) {
    Fail(ErrorKind::kDamaged, "the JSON has no object where '{}' should be", key);
  }
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return absent;
  if (found->type() != type) {
    Fail(ErrorKind::kDamaged, "its '{}' is not a JSON {}", key, json(type).type_name());
  }
  return *found;
}

}  // namespace

json ParseJson(std::string_view text) {
  CheckDepth(text);
  json value = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) Fail(ErrorKind::kDamaged, "the text is not valid JSON");
  return value;
}

const json& ObjectAt(const json& object, const std::string& key) {
  return Member(object, key, json::value_t::object);
}

const json& ArrayAt(const json& object, const std::string& key) {
  return Member(object, key, json::value_t::array);
}

std::string TextAt(const json& object, const std::string& key) {
  const json& value = Member(object, key, json::value_t::string);
  return value.is_null() ? "" : value.get<std::string>();
}

std::vector<std::string> TextsAt(const json& object, const std::string& key) {
  if (object.contains(key) && object[key].is_string()) return {TextAt(object, key)};
  std::vector<std::string> texts;
  for (const json& item : ArrayAt(object, key)) {
    if (!item.is_string()) Fail(ErrorKind::kDamaged, "its '{}' is not a list of strings", key);
    texts.push_back(item.get<std::string>());
  }
  return texts;
}

}  // namespace dsec

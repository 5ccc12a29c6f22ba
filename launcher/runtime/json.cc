#include "launcher/runtime/json.h"

#include <algorithm>
#include <cmath>

#include "base/encoding/base64.h"
#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr int kMaxDepth = 8;
// Each value takes about a hundred bytes of memory once it is parsed.
constexpr size_t kMaxValues = 1'000'000;
constexpr size_t kExcerptBytes = 100;
constexpr double kMaxSeconds = 100.0 * 365 * 24 * 3600;

// JSON needs six bytes for a control character such as NUL. Short data stays text regardless, so
// that people can read it.
bool GrowsMuchAsText(std::string_view bytes) {
  constexpr size_t kAlwaysText = 64 * kKiB;
  if (bytes.size() <= kAlwaysText) return false;
  size_t added = 0;
  for (const unsigned char byte : bytes) {
    const bool has_short_escape =
        byte == '\n' || byte == '\t' || byte == '\r' || byte == '"' || byte == '\\';
    added += has_short_escape ? 1 : (byte < ' ' ? 5 : 0);
  }
  return added > bytes.size() * 2 / 5;
}

void WritePieces(const Json& value, const std::function<void(std::string_view)>& write) {
  if (!value.is_object() || value.empty()) return write(ToText(value));
  const char* before = "{";
  for (const auto& [name, item] : value.items()) {
    write(fmt::format("{}{}:", std::exchange(before, ","), ToText(name)));
    WritePieces(item, write);
  }
  write("}");
}

// Checks a document's depth and number of values without building it in memory.
struct SizeCheck : Json::json_sax_t {
  int depth = 0;
  size_t values = 0;

  bool Count(int deeper = 0) {
    depth += deeper;
    if (depth > kMaxDepth) Fail(ErrorKind::kUsage, "the JSON is nested too deeply");
    if (++values > kMaxValues) Fail(ErrorKind::kUsage, "the JSON has over {} values", kMaxValues);
    return true;
  }
  bool null() override { return Count(); }
  bool boolean(bool /*value*/) override { return Count(); }
  bool number_integer(number_integer_t /*value*/) override { return Count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return Count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return Count(); }
  bool string(string_t& /*value*/) override { return Count(); }
  bool binary(binary_t& /*value*/) override { return Count(); }
  bool key(string_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return Count(1); }
  bool start_array(size_t /*size*/) override { return Count(1); }
  bool end_object() override { return Count(-1); }
  bool end_array() override { return Count(-1); }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view reason = error.what();
    Fail(ErrorKind::kUsage, "the JSON is malformed: {}",
         Printable(reason.substr(reason.find("] ") + 2, 2 * kExcerptBytes)));
  }
};

}  // namespace

Json ParseJson(std::string_view text) {
  SizeCheck check;
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

std::string ToText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void WriteLine(const Json& value, const std::function<void(std::string_view, bool last)>& write) {
  constexpr size_t kPartBytes = kMiB;
  std::string part;
  WritePieces(value, [&](std::string_view piece) {
    for (; part.size() + piece.size() > kPartBytes; part.clear()) {
      const size_t room = kPartBytes - part.size();
      write(part.append(piece.substr(0, room)), false);
      piece.remove_prefix(room);
    }
    part += piece;
  });
  write(part + '\n', true);
}

void PutBytes(Json& object, const std::string& name, std::string_view bytes) {
  if (IsUtf8(bytes) && !GrowsMuchAsText(bytes)) {
    object[name] = bytes;
  } else {
    object[name + "_base64"] = ToBase64(bytes);
  }
}

std::string Excerpt(std::string_view text) {
  return Printable(text.substr(0, kExcerptBytes)) + (text.size() > kExcerptBytes ? "..." : "");
}

Fields::Fields(const Json& object, std::string what) : object_(&object), what_(std::move(what)) {
  if (!object.is_object()) Fail(ErrorKind::kUsage, "{} must be a JSON object", what_);
}

const Json* Fields::Any(const std::string& name) {
  asked_.insert(name);
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

void Fields::Refuse(const std::string& name, std::string_view wanted) const {
  Fail(ErrorKind::kUsage, "\"{}\" cannot be {}; it must be {}", name,
       Excerpt(ToText(object_->at(name))), wanted);
}

std::string Fields::AsText(const std::string& name, const Json& value,
                           std::string_view wanted) const {
  if (!value.is_string()) Refuse(name, wanted);
  auto text = value.get<std::string>();
  if (text.find('\0') != std::string::npos) Refuse(name, "free of NUL");
  return text;
}

std::optional<std::string> Fields::Text(const std::string& name, size_t max_bytes) {
  const Json* value = Any(name);
  if (value == nullptr) return {};
  std::string text = AsText(name, *value, "a string");
  if (text.size() > max_bytes) Refuse(name, fmt::format("at most {} bytes long", max_bytes));
  return text;
}

std::string Fields::RequiredText(const std::string& name) {
  if (auto text = Text(name)) return *text;
  Fail(ErrorKind::kUsage, "{} lacks \"{}\"", what_, name);
}

std::string Fields::Choice(const std::string& name, const std::vector<std::string>& choices) {
  std::string choice = Text(name).value_or(choices.front());
  if (std::ranges::count(choices, choice) == 0) Refuse(name, "one of " + Join(choices, ", "));
  return choice;
}

std::vector<std::string> Fields::Texts(const std::string& name) {
  constexpr const char* kWanted = "a list of strings";
  const Json* value = Any(name);
  if (value == nullptr) return {};
  if (!value->is_array()) Refuse(name, kWanted);
  std::vector<std::string> texts;
  for (const Json& item : *value) texts.push_back(AsText(name, item, kWanted));
  return texts;
}

std::map<std::string, std::string> Fields::TextMap(const std::string& name) {
  constexpr const char* kWanted = "an object of strings, whose names have no '='";
  const Json* value = Any(name);
  if (value == nullptr) return {};
  if (!value->is_object()) Refuse(name, kWanted);
  std::map<std::string, std::string> texts;
  for (const auto& [key, item] : value->items()) {
    if (key.empty() || key.find('=') != std::string::npos) Refuse(name, kWanted);
    texts[AsText(name, key, kWanted)] = AsText(name, item, kWanted);
  }
  return texts;
}

std::optional<std::string> Fields::Bytes(const std::string& name) {
  const Json* plain = Any(name);
  const auto encoded = Text(name + "_base64");
  if (plain != nullptr) {
    if (!plain->is_string()) Refuse(name, "a string");
    if (encoded) Refuse(name, fmt::format("absent beside \"{}_base64\"", name));
    return plain->get<std::string>();
  }
  if (!encoded) return {};
  if (auto bytes = FromBase64(*encoded)) return bytes;
  Refuse(name + "_base64", "padded base64 on one line");
}

bool Fields::Flag(const std::string& name) {
  const Json* value = Any(name);
  if (value != nullptr && !value->is_boolean()) Refuse(name, "true or false");
  return value != nullptr && value->get<bool>();
}

std::optional<uint64_t> Fields::Count(const std::string& name, uint64_t least, uint64_t most) {
  const Json* value = Any(name);
  if (value == nullptr) return {};
  const uint64_t count = value->is_number_integer() ? value->get<uint64_t>() : UINT64_MAX;
  if (count >= least && count <= most) return count;
  Refuse(name, fmt::format("a whole number from {} to {}", least, most));
}

std::optional<double> Fields::Number(const std::string& name) {
  const Json* value = Any(name);
  if (value == nullptr) return {};
  if (!value->is_number() || value->get<double>() <= 0) Refuse(name, "a number above 0");
  return value->get<double>();
}

std::optional<Duration> Fields::Seconds(const std::string& name) {
  const std::optional<double> seconds = Number(name);
  if (!seconds) return {};
  if (*seconds > kMaxSeconds) Refuse(name, "less than a hundred years");
  return Duration(std::max(1LL, std::llround(*seconds * 1000)));
}

std::optional<Fields> Fields::Object(const std::string& name) {
  const Json* value = Any(name);
  if (value == nullptr) return {};
  return Fields(*value, fmt::format("\"{}\"", name));
}

std::vector<Fields> Fields::Objects(const std::string& name) {
  const Json* value = Any(name);
  if (value == nullptr) return {};
  if (!value->is_array()) Refuse(name, "a list of objects");
  std::vector<Fields> items;
  for (const Json& item : *value) items.emplace_back(item, fmt::format("an item of \"{}\"", name));
  return items;
}

void Fields::ExpectNoMore() const {
  for (const auto& [name, value] : object_->items()) {
    if (asked_.contains(name)) continue;
    Fail(ErrorKind::kUsage, "{} has no field \"{}\"; its fields are {}", what_, Excerpt(name),
         Join({asked_.begin(), asked_.end()}, ", "));
  }
}

}  // namespace dsec

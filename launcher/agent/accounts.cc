#include "launcher/agent/accounts.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

std::optional<id_t> ParseId(std::string_view text) {
  id_t id = 0;
  const char* const end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, id);
  // Reject -1. The kernel reads it as "keep the current id", so the command would run as root.
  if (result.ec != std::errc() || result.ptr != end || id == static_cast<id_t>(-1)) return {};
  return id;
}

// A line of /etc/passwd or /etc/group. Both begin with NAME:PASSWORD:ID.
struct Entry {
  std::vector<std::string_view> fields;
  id_t id = 0;

  std::string_view Field(size_t index) const { return index < fields.size() ? fields[index] : ""; }
};
constexpr size_t kNameField = 0;
constexpr size_t kIdField = 2;
constexpr size_t kGidField = 3;      // In passwd.
constexpr size_t kHomeField = 5;     // In passwd.
constexpr size_t kMembersField = 3;  // In group.

std::vector<Entry> ParseEntries(std::string_view text) {
  std::vector<Entry> entries;
  for (const std::string_view line : Split(text, '\n')) {
    Entry entry{Split(Trim(line), ':')};
    const auto id = ParseId(entry.Field(kIdField));
    if (!id || entry.Field(kNameField).starts_with('#')) continue;
    entry.id = *id;
    entries.push_back(std::move(entry));
  }
  return entries;
}

// Returns the first entry with the name or number `key`. If there is none, a number or "root" gets
// a made-up entry, and any other name is an error.
Entry Find(const std::vector<Entry>& entries, std::string_view key, std::string_view kind,
           std::string_view file) {
  const std::optional<id_t> number = ParseId(key);
  for (const Entry& entry : entries) {
    if (number ? entry.id == *number : entry.Field(kNameField) == key) return entry;
  }
  if (number || key == "root") return {.id = number.value_or(0)};
  Fail(ErrorKind::kNotFound,
       "the environment's {} has no {} '{}'; name one that it has, or a number", file, kind, key);
}

}  // namespace

Account ResolveAccount(std::string_view user, std::string_view passwd, std::string_view group) {
  const size_t colon = user.find(':');
  const std::string_view user_key = user.substr(0, colon);
  const std::string_view group_key = colon == std::string_view::npos ? "" : user.substr(colon + 1);

  const Entry entry =
      Find(ParseEntries(passwd), user_key.empty() ? "0" : user_key, "user", "/etc/passwd");
  Account account{.uid = entry.id, .gid = ParseId(entry.Field(kGidField)).value_or(0)};
  if (!entry.Field(kHomeField).empty()) account.home = entry.Field(kHomeField);

  const std::vector<Entry> groups = ParseEntries(group);
  if (!group_key.empty()) {
    account.gid = Find(groups, group_key, "group", "/etc/group").id;
  } else if (const std::string_view name = entry.Field(kNameField); !name.empty()) {
    for (const Entry& candidate : groups) {
      if (std::ranges::count(Split(candidate.Field(kMembersField), ','), name) != 0) {
        account.groups.push_back(candidate.id);
      }
    }
  }
  account.groups.push_back(account.gid);
  std::ranges::sort(account.groups);
  account.groups.erase(std::ranges::unique(account.groups).begin(), account.groups.end());
  return account;
}

}  // namespace dsec

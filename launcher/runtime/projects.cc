#include "launcher/runtime/projects.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/notice.h"
#include "base/text.h"
#include "launcher/http/server.h"
#include "launcher/runtime/json.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

constexpr size_t kMaxNameBytes = 63;
constexpr size_t kMaxFileBytes = 4 * kMiB;
constexpr Duration kRereadInterval{500};
constexpr std::string_view kHashPrefix = "sha256:";

std::string ReadText(const Path& file) { return ReadTextFile(file, kMaxFileBytes); }

Json Parse(const std::string& text) {
  if (Trim(text).empty()) return Json::object();
  std::vector<std::set<std::string>> names;
  const auto check = [&](int depth, Json::parse_event_t event, Json& item) {
    if (depth > 3) Fail(ErrorKind::kUsage, "the JSON is nested too deeply");
    if (event == Json::parse_event_t::object_start) names.emplace_back();
    if (event == Json::parse_event_t::object_end) names.pop_back();
    if (event == Json::parse_event_t::key && !names.back().insert(item).second) {
      Fail(ErrorKind::kUsage, "the key {} appears twice; remove one", Excerpt(ToText(item)));
    }
    return true;
  };
  try {
    Json projects = Json::parse(text, check, true, /*ignore_comments=*/true);
    if (!projects.is_object())
      Fail(ErrorKind::kUsage, "write an object with one key for each project");
    return projects;
  } catch (const Json::exception& error) {
    // Report only the position, because the rest of the library's message may quote a token.
    const std::string_view reason = error.what();
    const std::string_view place = reason.substr(reason.find("] ") + 2);
    Fail(ErrorKind::kUsage, "{}; correct the JSON", place.substr(0, place.find(": ")));
  }
}

// Reads a number, which may also be written as text such as "4G", as in the settings file.
std::optional<uint64_t> ReadAmount(Fields& fields, const std::string& name, bool is_size) {
  const Json* given = fields.Any(name);
  if (given == nullptr || !given->is_string()) return fields.Count(name);
  const std::string text = Excerpt(given->get<std::string>());
  try {
    return is_size ? ParseSize(text) : ParseCount(text, 0, INT64_MAX);
  } catch (const Error& error) {
    throw error.Within(name);
  }
}

}  // namespace

void CheckName(std::string_view name, std::string_view what) {
  const auto is_plain = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  const auto is_allowed = [&](char c) { return is_plain(c) || c == '.' || c == '_' || c == '-'; };
  if (!name.empty() && name.size() <= kMaxNameBytes && is_plain(name[0]) &&
      std::ranges::all_of(name, is_allowed)) {
    return;
  }
  Fail(ErrorKind::kUsage,
       "'{}' cannot name {}; use up to {} letters, digits and . _ -, with a letter or digit first",
       Excerpt(name), what, kMaxNameBytes);
}

Projects::Projects(Path file) : file_(std::move(file)) { Load(ReadText(file_)); }

void Projects::Load(std::string text) {
  text_ = std::move(text);
  std::map<std::string, std::string> by_token_hash;
  std::map<std::string, std::optional<NodeLoad>> quotas;
  try {
    const Json projects = Parse(text_);
    for (const auto& [name, project] : projects.items()) {
      CheckName(name, "a project");
      Fields fields(project, "project " + name);
      for (const std::string& written : fields.Texts("tokens")) {
        const std::string token(Trim(written));
        if (token.empty()) fields.Refuse("tokens", "texts that are not empty");
        const std::string hash = token.starts_with(kHashPrefix) ? Digest::Parse(token).ToString()
                                                                : Sha256(token).ToString();
        const std::string& owner = by_token_hash.try_emplace(hash, name).first->second;
        if (owner != name) Fail(ErrorKind::kUsage, "{} and {} share a token", owner, name);
      }
      const auto sandboxes = ReadAmount(fields, "max_sandboxes", /*is_size=*/false);
      const auto memory = ReadAmount(fields, "max_memory", /*is_size=*/true);
      fields.ExpectNoMore();
      std::optional<NodeLoad>& quota = quotas[name];
      if (sandboxes || memory) quota = {sandboxes.value_or(INT64_MAX), memory.value_or(INT64_MAX)};
    }
  } catch (const Error& error) {
    Fail("{}: {}", file_.native(), error.what());
  }
  by_token_hash_ = std::move(by_token_hash);
  quotas_ = std::move(quotas);
}

void Projects::Refresh() {
  if (Clock::now() < next_reread_) return;
  next_reread_ = Clock::now() + kRereadInterval;
  // Keep the known projects while a shared filesystem is unreachable, or everyone would be locked
  // out.
  std::error_code away;
  if (!exists(file_.parent_path(), away)) return;
  try {
    if (std::string text = ReadText(file_); text != text_) Load(std::move(text));
    last_problem_.clear();
  } catch (const Error& error) {
    if (std::exchange(last_problem_, error.what()) != error.what())
      Warn(fmt::format("{}; the projects stay as they were", error.what()));
  }
}

std::optional<std::string> Projects::FindToken(std::string_view token) {
  const std::string hash = Sha256(token).ToString();
  const std::scoped_lock lock(mutex_);
  Refresh();
  const auto found = by_token_hash_.find(hash);
  return found == by_token_hash_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<NodeLoad> Projects::QuotaOf(const std::string& project) {
  const std::scoped_lock lock(mutex_);
  Refresh();
  if (quotas_.contains(project)) return quotas_[project];
  throw http::StatusError(
      503, fmt::format("a node's projects_file lacks project {}; give all nodes the same file",
                       project));
}

std::string IssueToken(const Path& file, const ProjectChange& change) {
  CheckName(change.project, "a project");
  MakeDirectories(file.parent_path(), 0700);
  const Fd lock = Open(file.native() + ".lock", O_RDWR | O_CREAT, 0600);
  Check(flock(lock.get(), LOCK_EX), "cannot lock {}", file.native());
  const Projects checked(file);
  Json projects = Parse(ReadText(file));
  Json& project = projects[change.project];
  const std::string token = RandomHex(24);
  if (change.revokes) project["tokens"] = Json::array();
  project["tokens"].push_back(Sha256(token).ToString());
  PutIfSet(project, "max_sandboxes", change.max_sandboxes);
  PutIfSet(project, "max_memory", change.max_memory);

  const Path real = weakly_canonical(file);
  const Path next = real.native() + ".new";
  const Fd written = Open(next, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  WriteAll(written.get(), projects.dump(2) + '\n', next.native());
  Check(fsync(written.get()), "cannot write {}", next.native());
  rename(next, real);
  return token;
}

}  // namespace dsec

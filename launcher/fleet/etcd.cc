#include "launcher/fleet/etcd.h"

#include "base/encoding/base64.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr Duration kConnectTimeout{1000};
constexpr Duration kAnswerTimeout{2000};
// Logging in gets more time, because etcd's password hash is slow by design.
constexpr Duration kLoginTimeout{10000};
constexpr size_t kMaxEtcdAnswerBytes = 256 * kMiB;
constexpr const char* kLoginRoute = "/v3/auth/authenticate";

[[noreturn]] void FailAsAnswered(int status, const Json& answer) {
  std::string message = fmt::format("it answered with status {}, and not as etcd 3.4 does", status);
  BestEffort([&] { message = Printable(answer.at("message").get<std::string>()); });
  if (status == 404 && !answer.is_object())
    message += "; if etcd has a --config-file, add `enable-grpc-gateway: true` to that file";
  if (message.ends_with("user name is empty") || message.ends_with("permission denied"))
    message += "; set etcd_user and etcd_password to a user who may read and write under /dsec/";
  const bool passes = status >= 500 || status == 408 || status == 429;
  Fail(passes ? ErrorKind::kUnavailable : ErrorKind::kFailed, "{}", message);
}

// Returns the result in one message of a stream, or throws the message's error.
const Json& ResultOf(const Json& message) {
  if (message.contains("result")) return message["result"];
  const Json error = message.is_object() ? message.value("error", Json::object()) : Json::object();
  FailAsAnswered(error.value("http_code", 500), error);
}

Json ReadAnswer(http::Response& response) {
  Json answer = Json::parse(response.ReadBody(kMaxEtcdAnswerBytes), nullptr, false);
  if (response.status() != 200 || !answer.is_object()) FailAsAnswered(response.status(), answer);
  return answer;
}

Json RangeOf(std::string prefix) {
  Json range;
  range["key"] = ToBase64(prefix);
  ++prefix.back();
  range["range_end"] = ToBase64(prefix);
  return range;
}

Json PutRequest(const std::string& key, const std::string& value, const Etcd::Lease& lease) {
  return {{"key", ToBase64(key)}, {"value", ToBase64(value)}, {"lease", lease}};
}

Etcd::Entry EntryOf(const Json& pair) {
  return {FromBase64(pair.value("key", "")).value_or(""), FromBase64(pair.value("value", "")),
          pair.value("mod_revision", Etcd::kAbsent)};
}

std::vector<Etcd::Entry> EntriesIn(const Json& range) {
  std::vector<Etcd::Entry> entries;
  for (const Json& pair : range.value("kvs", Json::array())) entries.push_back(EntryOf(pair));
  return entries;
}

Etcd::Entry OnlyEntryIn(const Json& range, const std::string& key) {
  return range.contains("kvs") ? EntriesIn(range).at(0) : Etcd::Entry{key, {}, Etcd::kAbsent};
}

Json TransactionOn(const Etcd::Revisions& expected) {
  Json transaction;
  for (const auto& [key, revision] : expected) {
    transaction["compare"].push_back({{"key", ToBase64(key)},
                                      {"target", "MOD"},
                                      {"result", "EQUAL"},
                                      {"mod_revision", revision}});
  }
  return transaction;
}

}  // namespace

Etcd::Etcd(EtcdOptions options) : options_(std::move(options)) {
  http::ClientOptions connecting = options_.tls;
  connecting.connect_timeout = kConnectTimeout;
  for (const std::string& url : options_.urls) members_.emplace_back(url, connecting);
}

std::string Etcd::TokenFor(const http::Client& member) {
  const std::scoped_lock lock(mutex_);
  if (token_.empty()) {
    const Json login = {{"name", options_.user}, {"password", options_.password}};
    token_ = ReadAnswer(*Send(member, kLoginRoute, login)).value("token", "");
  }
  return token_;
}

std::unique_ptr<http::Response> Etcd::Send(const http::Client& member, const char* route,
                                           const Json& body, http::Request request) {
  const std::string text = ToText(body);
  request.method = "POST";
  request.target = route;
  request.body = text;
  if (request.stall_timeout) request.stall_timeout = kAnswerTimeout;
  // Require a leader. Otherwise a member that is cut off would keep a watch open but send nothing.
  request.headers = {{"Grpc-Metadata-Hasleader", "true"}};
  if (request.target == kLoginRoute) {
    request.stall_timeout = kLoginTimeout;
  } else if (!options_.user.empty()) {
    request.headers.emplace_back("Authorization", TokenFor(member));
    std::unique_ptr<http::Response> response = member.Send(request);
    if (response->status() != 401 && response->status() != 400) return response;
    // The token has expired, or etcd has restarted. A JWT from before any change of users or roles
    // gets 400.
    if (const std::scoped_lock lock(mutex_); token_ == request.headers.back().second)
      token_.clear();
    request.headers.back().second = TokenFor(member);
  }
  return member.Send(request);
}

void Etcd::WithAnyMember(const std::function<void(const http::Client&)>& attempt) {
  std::vector<std::string> reasons;
  const size_t first = preferred_;
  for (size_t turn = first; turn < first + members_.size(); ++turn) {
    const http::Client& member = members_[turn % members_.size()];
    try {
      attempt(member);
      preferred_ = turn;
      return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw error.Within("etcd at " + member.url());
      reasons.emplace_back(error.what());
    }
  }
  Fail(ErrorKind::kUnavailable, "etcd is out of reach: {}; check that it runs, and --etcd",
       Join(reasons, "; "));
}

Json Etcd::Call(const char* route, const Json& body) {
  Json answer;
  WithAnyMember([&](const http::Client& member) {
    answer = ReadAnswer(*Send(member, route, body));
    if (!answer.contains("header")) answer = Json(ResultOf(answer));
  });
  return answer;
}

Etcd::Listing Etcd::List(const std::string& prefix) {
  const Json answer = Call("/v3/kv/range", RangeOf(prefix));
  return {EntriesIn(answer), answer.at("header").at("revision")};
}

Etcd::Lease Etcd::Grant(std::chrono::seconds time_to_live) {
  return Call("/v3/lease/grant", {{"TTL", time_to_live.count()}}).at("ID");
}

bool Etcd::Renew(const Lease& lease) {
  return Call("/v3/lease/keepalive", {{"ID", lease}}).contains("TTL");
}

void Etcd::Put(const std::string& key, const std::string& value, const Lease& lease) {
  Call("/v3/kv/put", PutRequest(key, value, lease));
}

Etcd::Entry Etcd::Get(const std::string& key) {
  return OnlyEntryIn(Call("/v3/kv/range", {{"key", ToBase64(key)}}), key);
}

std::vector<Etcd::Entry> Etcd::PutAndList(const std::string& key, const std::string& value,
                                          const Lease& lease, const std::string& prefix) {
  Json transaction;
  transaction["success"][0]["request_put"] = PutRequest(key, value, lease);
  transaction["success"][1]["request_range"] = RangeOf(prefix);
  return EntriesIn(Call("/v3/kv/txn", transaction).at("responses").at(1).at("response_range"));
}

Etcd::PutResult Etcd::PutIf(const Revisions& expected, const std::string& key,
                            const std::string& value, const Lease& lease) {
  Json transaction = TransactionOn(expected);
  transaction["success"][0]["request_put"] = PutRequest(key, value, lease);
  transaction["failure"][0]["request_range"]["key"] = ToBase64(key);
  const Json answer = Call("/v3/kv/txn", transaction);
  if (answer.value("succeeded", false))
    return {true, {key, value, answer.at("header").at("revision")}};
  return {false, OnlyEntryIn(answer.at("responses").at(0).at("response_range"), key)};
}

void Etcd::DeleteIfUnchanged(const std::string& key, const std::string& revision) {
  Json transaction = TransactionOn({{key, revision}});
  transaction["success"][0]["request_delete_range"]["key"] = ToBase64(key);
  Call("/v3/kv/txn", transaction);
}

void Etcd::Watch(const std::string& prefix, const std::string& revision,
                 const std::function<void(const Entry&)>& on_change,
                 const std::function<void()>& while_waiting) {
  Json request;
  request["create_request"] = RangeOf(prefix);
  request["create_request"]["start_revision"] = std::to_string(std::stoull(revision) + 1);
  const size_t member = preferred_ % members_.size();
  const auto look = [&] {
    // A watch cannot tell that its member died silently. Other calls can, and switch members.
    if (preferred_ % members_.size() != member) Fail("the watched member has failed");
    while_waiting();
  };
  const auto response = Send(members_[member], "/v3/watch", request,
                             {.stall_timeout = std::nullopt, .while_waiting = look});
  if (response->status() != 200) ReadAnswer(*response);
  std::string unread;
  char block[64 * kKiB];
  while (const size_t count = response->Read(block)) {
    size_t searched = unread.size();
    unread.append(block, count);
    for (size_t end = 0; (end = unread.find('\n', searched)) != std::string::npos; searched = 0) {
      const Json message = Json::parse(unread.substr(0, end), nullptr, false);
      unread.erase(0, end + 1);
      const Json& result = ResultOf(message);
      if (result.value("canceled", false))
        Fail("etcd ended the watch: {}", Printable(result.value("cancel_reason", "it is too old")));
      for (const Json& event : result.value("events", Json::array())) {
        Entry entry = EntryOf(event.at("kv"));
        if (event.value("type", "PUT") == "DELETE") entry.value.reset();
        on_change(entry);
      }
    }
  }
  Fail(ErrorKind::kUnavailable, "etcd ended the watch");
}

}  // namespace dsec

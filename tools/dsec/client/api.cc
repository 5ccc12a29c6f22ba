#include "tools/dsec/client/api.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/backoff.h"
#include "base/files.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "launcher/http/url.h"

namespace dsec {
namespace {

constexpr Duration kFirstPause{20};
constexpr Duration kLongestPause{2000};
// Give up sooner on a server that has never answered. It is more likely absent than restarting.
constexpr Duration kPatienceWithAbsence{2000};
// After waiting this long, we tell the user why.
constexpr Duration kQuietTime{3000};
constexpr size_t kMaxAnswerBytes = kGiB;

std::string ReadServerFile(const Settings& settings, const char* name) {
  return std::string(Trim(ReadTextFile(settings.root / "server" / name, 64 * kKiB)));
}

[[noreturn]] void FailAsAnswered(http::Response& response, const std::string& url) {
  std::string message = fmt::format("{} answered with status {}, and not as a DSec server does",
                                    url, response.status());
  BestEffort([&] {
    message = Json::parse(response.ReadBody(kMiB)).at("error").at("message").get<std::string>();
  });
  // 502 means that this node lost its connection to the sandbox's node. The outcome is unknown,
  // just as if our own connection had broken.
  if (response.status() == 502) throw Error(ErrorKind::kUnavailable, message);
  throw http::StatusError(response.status(), message);
}

}  // namespace

Endpoint FindEndpoint(const Settings& settings) {
  Endpoint endpoint{settings.url, settings.token, settings.ca_file};
  if (endpoint.urls.empty()) endpoint.urls = ReadServerFile(settings, "url");
  if (endpoint.urls.empty()) {
    Fail("no server runs on the root {}; start one with `dsec serve`, or set DSEC_URL",
         settings.root.native());
  }
  // Send the token from the root directory only to the server that runs on that directory.
  if (endpoint.token.empty()) {
    BestEffort([&] {
      if (endpoint.urls != ReadServerFile(settings, "url")) return;
      endpoint.token = ReadServerFile(settings, "token");
    });
  }
  if (endpoint.token.empty()) Fail("there is no token for {}; set DSEC_TOKEN", endpoint.urls);
  return endpoint;
}

Api::Api(const Settings& settings) : find_([settings] { return FindEndpoint(settings); }) {
  Use(find_());
}

Api::Api(const Endpoint& endpoint) : find_([endpoint] { return endpoint; }) { Use(endpoint); }

void Api::Use(const Endpoint& endpoint) {
  const std::scoped_lock lock(mutex_);
  if (connection_ && connection_->endpoint == endpoint) return;
  Connection connection{endpoint};
  for (const std::string_view url : Split(endpoint.urls, ',')) {
    connection.clients.emplace_back(std::string(Trim(url)),
                                    http::ClientOptions{.ca_file = endpoint.ca_file});
  }
  connection_ = std::make_shared<Connection>(std::move(connection));
}

std::unique_ptr<http::Response> Api::SendOnce(http::Request request, const Retry& retry) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Connection> connection = connection_;
  const size_t first = preferred_;
  lock.unlock();
  request.headers.emplace_back("Authorization", "Bearer " + connection->endpoint.token);
  request.stall_timeout = retry.stall_timeout;
  std::vector<std::string> reasons;
  for (size_t turn = first; turn < first + connection->clients.size(); ++turn) {
    const http::Client& client = connection->clients[turn % connection->clients.size()];
    const auto note = [&](bool served) {
      const std::scoped_lock guard(mutex_);
      reached_ = true;
      preferred_ = served ? turn : turn + 1;
    };
    try {
      std::unique_ptr<http::Response> response = client.Send(request);
      note(response->status() != 503);
      if (response->status() >= 300) FailAsAnswered(*response, client.url());
      return response;
    } catch (const http::NotSentError& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      reasons.emplace_back(error.what());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) note(false);
      throw;
    }
  }
  throw http::NotSentError(
      Error(ErrorKind::kUnavailable, Join(reasons, "; ") + "; is `dsec serve` running?"));
}

void Api::RetryWhileUnavailable(const Retry& retry, const std::function<void()>& attempt) {
  std::optional<Clock::time_point> first_failure;
  bool told = false;
  for (Backoff backoff(kFirstPause, kLongestPause);;) {
    try {
      attempt();
      return;
    } catch (const Error& error) {
      const auto* answer = dynamic_cast<const http::StatusError*>(&error);
      if (answer != nullptr ? answer->status() != 503 : error.kind() != ErrorKind::kUnavailable) {
        throw;
      }
      if (answer == nullptr && dynamic_cast<const http::NotSentError*>(&error) == nullptr) {
        if (!retry.repeatable) Fail("{}; the request may have taken effect", error.what());
        if (retry.in_doubt != nullptr) *retry.in_doubt = true;
      }
      if (!first_failure) first_failure = Clock::now();
      const auto waited = Clock::now() - *first_failure;
      const std::scoped_lock lock(mutex_);
      if (waited >= retry.patience || (!reached_ && waited >= kPatienceWithAbsence) ||
          retry.stop.stop_requested()) {
        throw;
      }
      if (waited >= kQuietTime && !std::exchange(told, true)) {
        Warn(fmt::format("{} (trying again)", error.what()));
      }
    }
    SleepUnlessStopped(backoff.Next(), retry.stop);
    BestEffort([this] { Use(find_()); });
  }
}

std::unique_ptr<http::Response> Api::Send(const http::Request& request, const Retry& retry) {
  std::unique_ptr<http::Response> response;
  RetryWhileUnavailable(retry, [&] { response = SendOnce(request, retry); });
  return response;
}

Json Api::Call(const std::string& method, const std::string& target, const Json& body,
               const Retry& retry) {
  const std::string text = body.is_null() ? "" : EncodeJson(body);
  http::Request request{.method = method, .target = target, .body = text};
  if (!text.empty()) request.headers = {{"Content-Type", "application/json"}};
  std::string answer;
  bool in_doubt = false;
  Retry watched = retry;
  if (watched.in_doubt == nullptr) watched.in_doubt = &in_doubt;
  RetryWhileUnavailable(watched, [&] {
    http::Request attempt = request;
    if (retry.has_new_key && !*watched.in_doubt)
      attempt.headers.emplace_back("DSec-New-Key", "true");
    answer = SendOnce(attempt, retry)->ReadBody(kMaxAnswerBytes);
  });
  return answer.empty() ? Json() : ParseAnswer(answer);
}

const SettingFlags& AddClientFlags(Command& command) {
  return AddRootFlag(command, {"url", "ca_file"});
}

std::string SandboxRoute(const std::string& id) {
  if (id.empty()) Fail(ErrorKind::kUsage, "the sandbox's id is empty; `dsec ps` lists them");
  return "/v1/sandboxes/" + http::PercentEncode(id);
}

std::string NewKey() { return "cli-" + RandomHex(12); }

std::string EncodeJson(const Json& value) {
  try {
    return value.dump();
  } catch (const Json::type_error&) {
    Fail(ErrorKind::kUsage,
         "an argument is not UTF-8, and a server takes no other; pass such bytes as input");
  }
}

Json ParseAnswer(std::string_view text) {
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_object()) Fail("the server's answer is not DSec's JSON: {}", text.substr(0, 80));
  return value;
}

void ForEachPart(http::Response& response, const http::PartWriter& take) {
  char block[64 * kKiB];
  while (const size_t count = response.Read(block)) take({block, count});
}

}  // namespace dsec

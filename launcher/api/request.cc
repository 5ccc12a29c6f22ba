#include "launcher/api/request.h"

#include <algorithm>

#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kMaxJsonBytes = 64 * kMiB;

std::vector<Route> AllRoutes() {
  std::vector<Route> all = {ConsoleRoute()};
  for (const auto& some :
       {CommandRoutes(), CommitRoutes(), SandboxRoutes(), TransferRoutes(), NodeRoutes()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

void Handle(const Route& route, Request& request) {
  try {
    route.handle(request);
  } catch (const Error& error) {
    request.ExplainBySandbox(error);
    throw;
  }
}

}  // namespace

bool Matches(std::string_view pattern, const std::vector<std::string>& path) {
  return std::ranges::equal(Split(pattern.substr(1), '/'), path, [](auto wanted, const auto& part) {
    return wanted == "*" || wanted == part;
  });
}

bool Request::MaySee(const std::string& project) const {
  return caller_.project == kOperator || caller_.project == project;
}

void Request::RequireOperator() const {
  if (caller_.project == kOperator) return;
  Fail(ErrorKind::kForbidden, "this needs the server's own token, and not a project's");
}

std::shared_ptr<Sandbox> Request::FindSandbox() const {
  const std::string& id = exchange_.path().at(2);
  std::shared_ptr<Sandbox> sandbox = context_.sandboxes.Find(id);
  if (sandbox && MaySee(sandbox->spec().project)) return sandbox;
  Fail(ErrorKind::kNotFound, "there is no sandbox {}", Excerpt(id));
}

Sandbox& Request::sandbox() {
  if (!sandbox_) {
    sandbox_ = FindSandbox();
    visit_ = sandbox_->Visit();
  }
  return *sandbox_;
}

void Request::ExplainBySandbox(const Error& error) const {
  if (!sandbox_) return;
  sandbox_->Visit();
  if (error.kind() == ErrorKind::kFailed) sandbox_->BlameIfSelfInflicted(error);
}

const std::string& Request::BodyText() {
  if (!body_text_) body_text_ = exchange_.ReadBody(kMaxJsonBytes);
  return *body_text_;
}

Fields Request::Body() {
  if (body_.is_null()) body_ = BodyText().empty() ? Json::object() : ParseJson(BodyText());
  return {body_, "the request"};
}

std::optional<std::string> Request::Query(const std::string& name) const {
  const auto found = exchange_.query().find(name);
  if (found == exchange_.query().end()) return {};
  if (found->second.find('\0') != std::string::npos)
    Fail(ErrorKind::kUsage, "?{}= holds a NUL", name);
  return found->second;
}

std::optional<uint64_t> Request::QueryCount(const std::string& name) const {
  const std::optional<std::string> text = Query(name);
  try {
    return text ? std::optional(ParseCount(Excerpt(*text), 0, INT64_MAX)) : std::nullopt;
  } catch (const Error& error) {
    throw error.Within(name);
  }
}

std::function<void()> Request::Watchdog() const {
  return [&exchange = exchange_] {
    if (exchange.ClientGone()) Fail(ErrorKind::kUnavailable, "the client has gone");
  };
}

void Request::Reply(const Json& body, int status) const {
  bool begun = false;
  WriteLine(body, [&](std::string_view part, bool last) {
    if (last && !begun) return exchange_.Reply(status, "application/json", part);
    if (!std::exchange(begun, true)) exchange_.BeginReply(status, "application/json");
    exchange_.Write(part);
  });
}

void Dispatch(Request& request) {
  static const std::vector<Route> routes = AllRoutes();
  const http::Exchange& exchange = request.exchange();
  std::vector<std::string> methods;
  for (const Route& route : routes) {
    if (!Matches(route.path, exchange.path())) continue;
    if (route.method == exchange.method()) return Handle(route, request);
    methods.emplace_back(route.method);
  }
  const std::string path = Excerpt("/" + Join(exchange.path(), "/"));
  if (methods.empty())
    Fail(ErrorKind::kNotFound, "there is no route {}; see /v1/openapi.yaml", path);
  throw http::StatusError(405, fmt::format("{} takes {}, and not {}", path, Join(methods, " or "),
                                           Excerpt(exchange.method())));
}

}  // namespace dsec

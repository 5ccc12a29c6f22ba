// What a route's handler is given.
#pragma once

#include "launcher/api/failed_downloads.h"
#include "launcher/api/token.h"
#include "launcher/runtime/sandbox_table.h"

namespace dsec {

// A client sends this with a key that it generated, until an attempt may have arrived.
constexpr const char* kNewKeyHeader = "DSec-New-Key";

struct NodeIdentity {
  std::string name;
  std::string url;  // As other nodes reach it.
  std::string tier;
};

// What routes act on.
struct ApiContext {
  NodeServices& services;
  SandboxTable& sandboxes;
  Networks& networks;
  NodeLayers& layers;
  Limits usual_limits;
  NodeIdentity identity;
  FailedDownloads failed_downloads;
};

// As the API has a Node.
Json DescribeNode(const ApiContext& context);

class Request {
 public:
  Request(ApiContext& context, http::Exchange& exchange, Caller caller)
      : context_(context), exchange_(exchange), caller_(std::move(caller)) {}

  ApiContext& context() const { return context_; }
  http::Exchange& exchange() const { return exchange_; }

  const Caller& caller() const { return caller_; }
  KeyUse key_use() const { return {exchange_.Header(kNewKeyHeader) == "true", Watchdog()}; }
  bool MaySee(const std::string& project) const;
  // Throws 403 for a project.
  void RequireOperator() const;

  // That of /v1/sandboxes/ID. Throws kNotFound.
  std::shared_ptr<Sandbox> FindSandbox() const;
  // The same, and its time to live waits until the request is over.
  Sandbox& sandbox();
  // Throws kNotFound if sandbox() has been used, and that one has since been removed.
  void RequireSandboxStillThere() const;
  const std::string& BodyText();
  // An empty body counts as an empty object.
  Fields Body();
  std::optional<std::string> Query(const std::string& name) const;
  std::optional<uint64_t> QueryCount(const std::string& name) const;

  // Gives up a wait when the client has gone.
  std::function<void()> Watchdog() const;
  void Reply(const Json& body, int status = 200) const;
  void ReplyDone() const { exchange_.Reply(204); }

 private:
  ApiContext& context_;
  http::Exchange& exchange_;
  const Caller caller_;
  std::optional<std::string> body_text_;
  Json body_;
  std::shared_ptr<Sandbox> sandbox_;
  Cleanup visit_;
};

struct Route {
  std::string_view method;
  std::string_view path;  // A part that is "*" matches any.
  void (*handle)(Request&);
};

// Each is in a file of its own.
std::vector<Route> NodeRoutes();
std::vector<Route> SandboxRoutes();
std::vector<Route> CommandRoutes();
std::vector<Route> TransferRoutes();
Route ConsoleRoute();

// `pattern` is a Route's path.
bool Matches(std::string_view pattern, const std::vector<std::string>& path);

// Finds the route, and runs it.
void Dispatch(Request& request);

}  // namespace dsec

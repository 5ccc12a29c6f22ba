// An API request as a route's handler sees it, and the table of routes.
#pragma once

#include "launcher/api/failed_downloads.h"
#include "launcher/api/token.h"
#include "launcher/runtime/sandbox_table.h"

namespace dsec {

// A client sends this header with a key that it has just generated. It stops sending the header
// once an earlier attempt may have reached a node.
constexpr const char* kNewKeyHeader = "DSec-New-Key";

struct NodeIdentity {
  std::string name;
  std::string url;  // The URL at which other nodes reach this one.
  std::string tier;
};

// The parts of the server that routes use.
struct ApiContext {
  NodeServices& services;
  SandboxTable& sandboxes;
  Networks& networks;
  NodeLayers& layers;
  Limits default_limits;
  NodeIdentity identity;
  FailedDownloads failed_downloads;
};

// Returns this node as the Node object of docs/openapi.yaml.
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
  // Throws 403 if the caller acts for a project.
  void RequireOperator() const;

  // Returns the sandbox that the path /v1/sandboxes/ID names. Throws kNotFound.
  std::shared_ptr<Sandbox> FindSandbox() const;
  // Like FindSandbox(), but also keeps the sandbox from expiring until the request is over.
  Sandbox& sandbox();
  // Throws a better error if the sandbox was removed, or broke itself, during the request.
  void ExplainBySandbox(const Error& error) const;
  const std::string& BodyText();
  // An empty body counts as an empty object.
  Fields Body();
  std::optional<std::string> Query(const std::string& name) const;
  std::optional<uint64_t> QueryCount(const std::string& name) const;

  // Returns a function that throws if the client has disconnected. Call it during long waits.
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
  std::string_view path;  // A segment that is "*" matches any segment.
  void (*handle)(Request&);
};

// Each group of routes is defined in a file of its own.
std::vector<Route> NodeRoutes();
std::vector<Route> SandboxRoutes();
std::vector<Route> CommandRoutes();
std::vector<Route> CommitRoutes();
std::vector<Route> TransferRoutes();
Route ConsoleRoute();

// `pattern` has the form of Route::path.
bool Matches(std::string_view pattern, const std::vector<std::string>& path);

// Finds the request's route and runs its handler.
void Dispatch(Request& request);

}  // namespace dsec

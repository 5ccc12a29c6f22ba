// What a route's handler is given.
#pragma once

#include "launcher/server/sandbox_table.h"

namespace dsec {

// What routes act on.
struct ApiContext {
  Services& services;
  SandboxTable& sandboxes;
  Networks& networks;
  const MountOptions& node;
  Limits usual_limits;
};

class Request {
 public:
  Request(ApiContext& context, http::Exchange& exchange) : context_(context), exchange_(exchange) {}

  ApiContext& context() const { return context_; }
  http::Exchange& exchange() const { return exchange_; }

  // That of /v1/sandboxes/ID. Its time to live waits until the request is over.
  Sandbox& sandbox();
  // Throws kNotFound if sandbox() has been used, and that one has since been removed.
  void RequireSandboxStillThere() const;
  // An empty body counts as an empty object. Call it once.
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

// Finds the route, and runs it.
void Dispatch(Request& request);

}  // namespace dsec

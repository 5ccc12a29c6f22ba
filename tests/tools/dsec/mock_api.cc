#include "tests/tools/dsec/mock_api.h"

namespace dsec {

std::string MockApiTest::Serve(std::function<void(http::Exchange&)> handler) {
  http::Server& server = *servers_.emplace_back(
      std::make_unique<http::Server>(http::ServerOptions{.listen = "127.0.0.1:0"}));
  server.Start(std::move(handler));
  node_.SetVariable("DSEC_URL", server.url());
  node_.SetVariable("DSEC_TOKEN", "secret");
  return server.url();
}

}  // namespace dsec

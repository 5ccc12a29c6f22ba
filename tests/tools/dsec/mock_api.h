// For answers that the real server does not give when asked to.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <memory>

#include "launcher/http/server.h"
#include "tests/support/test_node.h"

namespace dsec {

class MockApiTest : public testing::Test {
 protected:
  // Points the node's programs at a mock that answers with `handler`. Returns its URL.
  std::string Serve(std::function<void(http::Exchange&)> handler);

  TestNode node_;

 private:
  std::vector<std::unique_ptr<http::Server>> servers_;
};

// A failure with that status, whose message has `words`.
inline auto Failed(int status, const std::string& words) {
  return testing::FieldsAre(status, testing::_, testing::HasSubstr(words));
}

}  // namespace dsec

// How `dsec` finds a server and bears with it, against mocks.
#include <atomic>

#include "base/units.h"
#include "tests/tools/dsec/mock_api.h"

namespace dsec {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using Retrying = MockApiTest;

constexpr const char* kJson = "application/json";

void Busy(http::Exchange& /*exchange*/) { Fail(ErrorKind::kUnavailable, "the node is full"); }

void EchoToken(http::Exchange& exchange) {
  exchange.Reply(201, kJson,
                 fmt::format(R"({{"id":"{}"}})", exchange.Header("Authorization").value_or("")));
}

TEST_F(Retrying, WaitsForABusyServer) {
  auto requests = std::make_shared<std::atomic<int>>(0);
  Serve([requests](http::Exchange& exchange) {
    ++*requests < 4 ? Busy(exchange) : EchoToken(exchange);
  });
  EXPECT_EQ(node_.MustRun({"dsec", "create", "base/a:1"}), "Bearer secret\n");
}

TEST_F(Retrying, DoesNotRepeatWhatFailed) {
  auto requests = std::make_shared<std::atomic<int>>(0);
  Serve([requests](http::Exchange&) { Fail("failure {}", ++*requests); });
  EXPECT_THAT(node_.Run({"dsec", "ps"}), FieldsAre(1, "", "dsec: failure 1\n"));
}

TEST_F(Retrying, TriesEachUrlInTurn) {
  const std::string absent = "unix:" + (node_.scratch() / "absent").native();
  node_.SetVariable("DSEC_URL", fmt::format("{},{}, {}", absent, Serve(Busy), Serve(EchoToken)));
  EXPECT_EQ(node_.MustRun({"dsec", "create", "base/a:1"}), "Bearer secret\n");
  EXPECT_THAT(node_.Run({"dsec", "ps", "--url", absent}), Failed(1, "cannot reach " + absent));
}

TEST_F(Retrying, ShowsTheRootsTokenToItsOwnServerAlone) {
  EXPECT_THAT(node_.Run({"dsec", "ps"}), Failed(1, "dsec serve"));
  const std::string other = Serve(EchoToken);
  MakeDirectories(node_.root() / "server");
  WriteFile(node_.root() / "server/url", Serve(EchoToken) + "\n");
  WriteFile(node_.root() / "server/token", "\xef\xbb\xbfown\r\n");
  EXPECT_THAT(node_.MustRun({"dsec", "config"}), testing::Not(HasSubstr("secret")));
  node_.SetVariable("DSEC_URL", "");
  node_.SetVariable("DSEC_TOKEN", "");
  EXPECT_EQ(node_.MustRun({"dsec", "create", "base/a:1"}), "Bearer own\n");
  EXPECT_THAT(node_.Run({"dsec", "create", "--url", other, "base/a:1"}), Failed(1, "DSEC_TOKEN"));
}

TEST_F(Retrying, NamesAServerThatIsNotOurs) {
  Serve([](http::Exchange& exchange) {
    exchange.Reply(exchange.method() == "GET" ? 200 : 502, "text/html", "<html>");
  });
  EXPECT_THAT(node_.Run({"dsec", "ps"}), Failed(1, "not DSec's JSON"));
  EXPECT_THAT(node_.Run({"dsec", "pause", "id"}), Failed(1, "status 502"));
}

TEST_F(Retrying, OutputThatWasLostInABreakIsAFailure) {
  Serve([](http::Exchange& exchange) {
    exchange.BeginReply(200, "application/x-ndjson");
    exchange.Write("{\"event\":\"started\",\"command\":{\"number\":7}}\n{\"event\":\"novel\"}\n");
    if (exchange.method() == "POST") {
      exchange.Write(R"({"event":"output","stream":"stdout","offset":0,"data_base64":"/2E="})"
                     "\n{\"eve");
    } else if (exchange.target() == "/v1/sandboxes/id/commands/7/output?stdout=2&stderr=0") {
      exchange.Write(R"({"event":"output","stream":"stdout","offset":12,"data":"z"})"
                     "\n"
                     R"({"event":"ended","command":{"exit_code":0}})"
                     "\n");
    }
  });
  EXPECT_THAT(node_.Run({"dsec", "exec", "id", "--", "true"}),
              FieldsAre(125, "\377az", HasSubstr("10 B of the output")));
}

TEST_F(Retrying, WrongUsageSendsNothing) {
  Serve([](http::Exchange& exchange) { ADD_FAILURE() << exchange.target(); });
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"dsec", "rm"}, "either ids or --label"},
      {{"dsec", "rm", "id", "--label", "a=b"}, "either ids or --label"},
      {{"dsec", "rm", ""}, "id is empty"},
      {{"dsec", "rm", "--label", "job"}, "NAME=VALUE"},
      {{"dsec", "rm", "--label", "a=1", "--label", "a=2"}, "twice"},
      {{"dsec", "create", "--ttl", "0", "base/a:1"}, "--ttl"},
      {{"dsec", "create", "--cpus", "nan", "base/a:1"}, "--cpus"},
      {{"dsec", "create", "--key", "\xff", "base/a:1"}, "UTF-8"},
      {{"dsec", "cp", "a", "./b:c"}, "ID:PATH"},
      {{"dsec", "cp", "a:b", "c:d"}, "ID:PATH"},
      {{"dsec", "fork", "-n", "0", "id"}, "1024"},
      {{"dsec", "network", "id"}, "--network"},
      {{"dsec", "port", "id", "65536"}, "65535"},
      {{"dsec", "ps", "--url", "localhost"}, "not a URL"},
  };
  for (const auto& [line, words] : cases) EXPECT_THAT(node_.Run(line), Failed(2, words));
  EXPECT_THAT(node_.Run({"dsec", "run", "--store", "/s", "base/a:1"}),
              Failed(125, "its own store"));
}

}  // namespace
}  // namespace dsec

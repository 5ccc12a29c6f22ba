#include <poll.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/thread_pool.h"
#include "tests/launcher/http/raw_socket.h"
#include "tests/tools/dsec/served_fixture.h"

namespace dsec {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using Executing = ServedTest;

// Passes connections on to a server. The first ones end after so many bytes of its answers.
class CuttingProxy {
 public:
  CuttingProxy(const std::string& url, std::vector<size_t> budgets)
      : server_(http::Address::Parse(url.substr(url.rfind('/') + 1))),
        budgets_(std::move(budgets)) {}

  std::string url() const { return "http://" + address_.ToString(); }
  size_t connections() const { return connections_; }

 private:
  void Accept(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!http::AwaitEvents(listener_.get(), POLLIN, Duration(20))) continue;
      const int client = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
      const size_t index = connections_++;
      const size_t budget = index < budgets_.size() ? budgets_[index] : SIZE_MAX;
      threads_.Run([this, client, budget] { BestEffort([&] { Carry(Fd(client), budget); }); });
    }
  }

  void Carry(Fd accepted, size_t budget) const {
    http::RawSocket client(std::move(accepted));
    http::RawSocket server(http::Dial(server_));
    const std::jthread requests([&] { Pass(client, server, SIZE_MAX); });
    Pass(server, client, budget);
  }

  static void Pass(http::RawSocket& from, http::RawSocket& to, size_t budget) {
    BestEffort([&] {
      char block[4096];
      while (const size_t count = from.Read(block)) {
        to.Write(std::string_view(block, std::min(count, budget)));
        if (count >= budget) return;
        budget -= count;
      }
    });
    to.Abort();
  }

  const http::Address server_;
  const std::vector<size_t> budgets_;
  http::Address address_{.host = "127.0.0.1"};
  const Fd listener_ = http::ListenOn(address_);
  std::atomic<size_t> connections_ = 0;
  ThreadPool threads_{64};
  std::jthread acceptor_{[this](const std::stop_token& stop) { Accept(stop); }};
};

TEST_F(Executing, GivesTheCommandsStreamsAndStatus) {
  const std::string id = Create();
  EXPECT_THAT(TryDsec(Exec(id, "echo $A; pwd; id -un >&2; cat; exit 3",
                           {"-e", "A=$b \"c\"", "-w", "/tmp", "-u", "ann"}),
                      "unread"),
              FieldsAre(3, "$b \"c\"\n/tmp\n", "ann\n"));
  ExpectRefusal(TryDsec({"exec", id, "--", "absent"}), 127, "absent");
  ExpectRefusal(TryDsec(Exec(id, "sleep 600", {"--timeout", "50ms"})), 124, "timeout");
  ExpectRefusal(TryDsec(Exec("unknown", "true")), 125, "unknown");
  EXPECT_EQ(node_.MustRun({"sh", "-c", R"("$0" exec "$1" -- sh -c "$2" 2>&1)", ProgramPath("dsec"),
                           id, "echo 1; echo 2 >&2; echo 3"}),
            "1\n2\n3\n");
}

TEST_F(Executing, CarriesAnyBytesPastTheOutputLimit) {
  const std::string id = Create();
  std::string bytes = ReadFile(tree() / "bin/busybox");
  while (bytes.size() < 20 * kMiB) bytes += bytes;
  const CommandResult result = TryDsec(Exec(id, "cat", {"-i"}), bytes);
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(result.out == bytes);
  EXPECT_THAT(TryDsec(Exec(id, "head -c 2", {"-i"}), bytes), FieldsAre(0, "\177E", ""));
}

TEST_F(Executing, GivesATerminal) {
  EXPECT_THAT(Dsec(Exec(Create(), "cat >/dev/null; test -t 0 && stty size", {"-it"}), "line\n"),
              testing::ContainsRegex("[0-9]+ [0-9]+\r$"));
}

TEST_F(Executing, PassesSignalsOn) {
  Running running =
      Begin(Exec(Create(), "trap 'exit 7' TERM; echo ready; while :; do sleep 1; done"));
  running.dsec.Signal(SIGTERM);
  EXPECT_EQ(running.dsec.Wait(), 7);
}

TEST_F(Executing, ASignalEndsItWhileItsReaderStalls) {
  Running running = Begin(Exec(Create(), "echo ready; exec yes"));
  const Fd write_end = Open(PathOfFd(running.output.get()), O_WRONLY);
  const auto is_full = [&] { return !http::AwaitEvents(write_end.get(), POLLOUT, Duration(0)); };
  ASSERT_TRUE(Eventually(is_full));
  running.dsec.Signal(SIGTERM);
  EXPECT_EQ(running.dsec.Wait(), 128 + SIGTERM);
}

TEST_F(Executing, CopesWithUnusableStreams) {
  const std::string id = Create();
  const auto with = [&](const std::string& redirection, const std::string& command) {
    return node_.Run({"sh", "-c", R"("$0" exec -i "$1" -- "$2" )" + redirection,
                      ProgramPath("dsec"), id, command});
  };
  EXPECT_THAT(with("<&-", "cat"), FieldsAre(0, "", ""));
  EXPECT_THAT(with(">&-", "pwd"), FieldsAre(0, "", ""));
  ExpectRefusal(with("</", "cat"), 125, "standard input");
  ExpectRefusal(with(">/dev/full", "yes"), 125, "No space");
}

TEST_F(Executing, EndsACommandThatNobodyReads) {
  const std::string id = Create();
  for (const auto& [script, signal] :
       {std::pair{"yes ready", SIGPIPE}, std::pair{"trap '' PIPE; yes ready", SIGKILL}}) {
    Running running = Begin(Exec(id, script));
    running.output.Reset();
    EXPECT_EQ(running.dsec.Wait(), 128 + signal);
  }
}

TEST_F(Executing, AKeyRunsItOnce) {
  const std::string id = Create();
  const Words line = Exec(id, "echo x >>/count; cat /count; exit 4", {"--key", "turn"});
  EXPECT_THAT(TryDsec(line), FieldsAre(4, "x\n", ""));
  EXPECT_THAT(TryDsec(line), FieldsAre(4, "x\n", ""));
  ExpectRefusal(TryDsec(Exec(id, "true", {"--key", "turn"})), 125, "turn");
}

TEST_F(Executing, BrokenConnectionsRepeatNothingAndLoseNothing) {
  const auto through_cuts = [&](Words words, const std::vector<size_t>& budgets) {
    const CuttingProxy proxy(ServerFile("url"), budgets);
    words.insert(words.begin() + 1, {"--url", proxy.url()});
    const std::string output = Dsec(words);
    EXPECT_GT(proxy.connections(), budgets.size());
    return output;
  };
  node_.SetVariable("DSEC_TOKEN", ServerFile("token"));
  const std::string id = through_cuts({"create", Image()}, {0, 120});
  EXPECT_EQ(Dsec({"ps", "-q"}), id);
  const std::string numbers = Dsec(Exec(id, "seq 50000"));
  EXPECT_TRUE(through_cuts(Exec(id, "echo x >>/count; seq 50000"), {0, 120, 100'000, 100'000}) ==
              numbers);
  EXPECT_EQ(Dsec(Exec(id, "cat /count")), "x");
  const std::string copy = through_cuts({"fork", id}, {0});
  through_cuts({"rm", id}, {0});
  EXPECT_EQ(Dsec({"ps", "-q"}), copy);
}

TEST_F(Executing, OutlastsAKillOfTheServer) {
  const std::string id = Create();
  Running running =
      Begin(Exec(id, "echo ready; until [ -e /go ]; do usleep 9000; done; echo end; exit 5"));
  StartServer();
  Dsec(Exec(id, "touch /go"));
  EXPECT_EQ(ReadToEnd(running.output.get(), "the output"), "end\n");
  EXPECT_EQ(running.dsec.Wait(), 5);
}

TEST_F(Executing, RunUsesTheServerThatIsNamed) {
  node_.SetVariable("DSEC_URL", ServerFile("url"));
  Running running = Start("echo ready; sleep 600", {"--memory", "64M"});
  EXPECT_THAT(Dsec({"ps", "--json"}), HasSubstr("\"memory_bytes\": 67108864"));
  running.dsec.Signal(SIGINT);
  EXPECT_EQ(running.dsec.Wait(), 128 + SIGINT);
  EXPECT_EQ(Dsec({"ps", "-q"}), "");
  ExpectRefusal(Shell("true", {"--backend", "jail"}), 125, "jail");
}

}  // namespace
}  // namespace dsec

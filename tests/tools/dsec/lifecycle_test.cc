#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tests/launcher/http/raw_socket.h"
#include "tests/tools/dsec/served_fixture.h"

namespace dsec {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Lifecycle = ServedTest;

TEST_F(Lifecycle, CreatePassesEveryFlagOn) {
  const Words flags = {"--memory=64M",    "--cpus=0.5", "--disk=128M",       "--pids=40",
                       "--class=latency", "--ttl=1h",   "--label=a b=c&d=e", "--key=k/1"};
  const std::string id = Create(flags);
  EXPECT_EQ(Create(flags), id);
  Create();
  const json listed = json::parse(Dsec({"ps", "--json", "--label", "a b=c&d=e"}));
  ASSERT_EQ(listed.size(), 1);
  const json expected = {{"id", id}, {"cpu_class", "latency"}, {"ttl_seconds", 3600}};
  for (const auto& [name, value] : expected.items()) EXPECT_EQ(listed[0].at(name), value);
  const json limits = {
      {"memory_bytes", 64 * kMiB}, {"cpus", 0.5}, {"disk_bytes", 128 * kMiB}, {"pids", 40}};
  for (const auto& [name, value] : limits.items())
    EXPECT_EQ(listed[0].at("limits").at(name), value);
  EXPECT_THAT(Dsec({"ps", "--key", "k/1"}),
              ContainsRegex("LABELS\n" + id + " +running +container .* base/small:1 +a b=c&d=e$"));
  ExpectRefusal(TryDsec({"create", "base/absent:1"}), 1, "base/absent:1");
  node_.SetVariable("DSEC_TOKEN", "wrong");
  ExpectRefusal(TryDsec({"ps"}), 1, "token");
  node_.SetVariable("DSEC_TOKEN", "");
}

TEST_F(Lifecycle, ActsOnIdsAndOnJobs) {
  const std::string one = Create({"--label", "job=1"});
  const std::string two = Create({"--label", "job=1"});
  const std::string other = Create({"--label", "job=2"});
  const auto states = [&] {
    Words found;
    for (const json& sandbox : json::parse(Dsec({"ps", "--json"})))
      found.push_back(sandbox.at("state"));
    return Join(found, " ");
  };
  EXPECT_THAT(Split(Dsec({"pause", "--label", "job=1"}), '\n'), UnorderedElementsAre(one, two));
  EXPECT_EQ(states(), "paused paused running");
  Dsec({"resume", two});
  ExpectRefusal(TryDsec({"pause", "unknown", other}), 1, "unknown");
  EXPECT_EQ(states(), "paused running paused");
  Dsec({"rm", "--label", "job=1"});
  Dsec({"resume", "--label", "job=2"});
  EXPECT_EQ(states(), "running");
  ExpectRefusal(TryDsec({"rm", one}), 1, one);
}

TEST_F(Lifecycle, CommitsAndForks) {
  const std::string id = Create();
  Dsec(Exec(id, "mkdir /work; touch /work/kept /work/secret /stray"));
  const std::string digest =
      Dsec({"commit", id, "snapshot/work:1", "--only", "/work", "--exclude", "/work/secret"});
  EXPECT_EQ(Dsec({"run", Image() + ",snapshot/work@" + digest, "--", "sh", "-c",
                  "test ! -e /stray && ls /work"}),
            "kept");
  ExpectRefusal(TryDsec({"commit", id, "snapshot/work:1"}), 1, "snapshot/work:1");
  const json whole = json::parse(Dsec({"commit", "--json", "--force", id, "snapshot/work:1"}));
  EXPECT_EQ(Dsec({"run", whole.at("environment"), "--", "ls", "/stray"}), "/stray");

  const Words fork = {"fork", "-n", "2", "--key", "k", "--label", "copy=yes", id};
  const std::string copies = Dsec(fork);
  EXPECT_EQ(Dsec(fork), copies);
  const std::vector<std::string_view> ids = Split(copies, '\n');
  ASSERT_EQ(ids.size(), 2);
  EXPECT_THAT(Split(Dsec({"ps", "-q", "--label", "copy=yes"}), '\n'),
              UnorderedElementsAre(ids[0], ids[1]));
  for (const std::string_view copy : ids) {
    EXPECT_EQ(Dsec(Exec(std::string(copy), "rm /stray && ls /work")), "kept\nsecret");
  }
}

TEST_F(Lifecycle, TheLogOutlivesTheSandbox) {
  const std::string id = Create();
  Dsec(Exec(id, "true"));
  Dsec({"rm", id});
  const std::string log = Dsec({"log", id});
  Words types;
  for (const std::string_view line : Split(log, '\n'))
    types.push_back(json::parse(line).at("type"));
  EXPECT_EQ(Join(types, " "), "created command result removed");
}

TEST_F(Lifecycle, ReplacesTheNetworkPolicy) {
  const std::string id = Create();
  Dsec({"network", id, "--network", "none"});
  EXPECT_THAT(Dsec({"log", id}), HasSubstr(R"("type":"network")"));
  ExpectRefusal(TryDsec({"network", id, "--allow", "tcp:[:x"}), 1, "[:x");
}

TEST_F(Lifecycle, ForwardsAPort) {
  const std::string id = Create();
  ExpectRefusal(TryDsec({"port", "unknown", "80"}), 1, "unknown");
  const Running listener = Begin(Exec(id,
                                      "nc -ll -p 8000 -e wc -c & until netstat -ltn | grep -q 8000;"
                                      "do usleep 9000; done; echo ready; wait"));
  const Running forwarder = Begin({"port", id, "8000"}, "127.0.0.1:");
  const auto address = http::Address::Parse(
      "127.0.0.1:" + std::string(Trim(ReadThrough(forwarder.output.get(), "\n"))));
  for (const size_t size : {size_t{1}, size_t{kMiB}}) {
    http::RawSocket socket(http::Dial(address));
    socket.Write(std::string(size, 'x'));
    socket.CloseWrite();
    while (socket.Fill()) {
    }
    EXPECT_EQ(Trim(socket.buffered()), std::to_string(size));
  }
}

}  // namespace
}  // namespace dsec

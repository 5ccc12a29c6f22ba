// Callers who name the same store location with different endpoints or credentials.
#include "base/cleanup.h"
#include "base/text.h"
#include "benchmarks/stores/s3_server.h"
#include "tests/fs/mount_fixture.h"
#include "tests/support/mock_server.h"

namespace dsec {
namespace {

class Credentials : public MountTest {
 protected:
  Credentials() {
    node_.SetVariable("HOME", node_.scratch());
    node_.SetVariable("no_proxy", "*");
  }
  void Use(const std::map<std::string, std::string>& variables) {
    for (const auto& [name, value] : variables) node_.SetVariable(name, value);
  }
  void ExpectToBeHidden(const std::string& secret) {
    const std::string log = ReadFile(node_.root() / "daemon/log");
    for (const std::string& text :
         {log, node_.MustRun({"dsecfsd", "status", "--json"}), node_.MustRun({"dsec", "config"})}) {
      EXPECT_THAT(text, testing::Not(testing::HasSubstr(secret)));
    }
    const Words readable = AsNobody(
        {"grep", "-rls", secret, node_.root(), fmt::format("/proc/{}/cmdline", Status("pid"))});
    EXPECT_EQ(node_.Run(readable).out, "");
  }

  // A mock of a bucket that serves the store to whoever signs with the one key that is valid.
  std::string Answer(const std::string& request) {
    const std::scoped_lock lock(mutex_);
    if (request.find("Credential=" + valid_key_ + "/") == std::string::npos ||
        !request.starts_with("GET"))
      return Reply(403);
    const auto object =
        ReadFileIfExists(node_.store() / Split(request, ' ')[1].substr(std::strlen("/bucket/")));
    return object ? Reply(200, *object) : Reply(404);
  }
  void Rotate(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    valid_key_ = key;
  }

 private:
  std::mutex mutex_;  // Guards the one below.
  std::string valid_key_;
};

TEST_F(Credentials, EachMountUsesItsCallersServerAndKey) {
  const Path unpacked = ProgramPath("").parent_path().parent_path() / "servers/minio-server/bin";
  setenv("PATH", fmt::format("{}:{}", unpacked.native(), std::getenv("PATH")).c_str(), 1);
  SKIP_UNLESS_PROGRAM(S3Server::kProgram);
  const S3Server servers[2];
  const Cleanup stop([this] { node_.Run({"dsecfsd", "stop"}); });
  node_.SetVariable("DSEC_STORE", "s3://dsec/run");
  for (const S3Server& server : servers) {
    Use(server.Variables());
    node_.MustRun(
        {"mkdsec-layer", "build", "base/a:1", MakeTree({{"port", std::to_string(server.port())}})});
  }
  for (int round = 0; round < 2; ++round) {
    for (const S3Server& server : servers) {
      Use(server.Variables());
      node_.SetVariable("AWS_SECRET_ACCESS_KEY", "mistyped");
      EXPECT_TRUE(Refuses(TryMount("base/a:1"), 32, {"check the credentials"}));
      Use(server.Variables());
      ExpectToRead("base/a:1", {{"port", std::to_string(server.port())}});
      ExpectToBeHidden(server.Variables().at("AWS_SECRET_ACCESS_KEY"));
    }
    node_.MustRun({"dsecfsd", "stop"});
  }
}

TEST_F(Credentials, ARenewedKeyServesTheMountsThatAreRunning) {
  const Files first = RandomFiles(1, 1, 1000);
  const Files second = RandomFiles(2, 1, 1000);
  Build("base/first:1", first);
  Build("base/second:1", second);
  Build("base/other:1", {});
  const MockServer bucket([this](const std::string& request) { return Answer(request); });
  Use({{"DSEC_STORE", "s3://bucket"},
       {"AWS_ENDPOINT_URL", "http://" + bucket.host()},
       {"AWS_ACCESS_KEY_ID", "old"},
       {"AWS_SECRET_ACCESS_KEY", "hidden-from-all"},
       {"DSEC_READ_DEADLINE", "10s"}});
  Rotate("old");
  const Path mounts[] = {MountNew("base/first:1"), MountNew("base/second:1", "driver=fuse")};

  Rotate("new");
  node_.SetVariable("AWS_ACCESS_KEY_ID", "new");
  Unmount(MountNew("base/other:1"));
  for (int typo = 0; typo < 10; ++typo) {
    node_.SetVariable("AWS_ACCESS_KEY_ID", std::to_string(typo));
    EXPECT_NE(TryMount("base/other:1").status, 0);
  }
  EXPECT_TRUE(Holds(mounts[0], first));
  KillAndAwait(Status("pid"));
  EXPECT_TRUE(Holds(mounts[1], second));
  ExpectToBeHidden("hidden-from-all");
}

TEST_F(Credentials, OnlyADaemonThatWasStartedOnPurposeLendsItsVariables) {
  Build("base/a:1", {});
  const MockServer bucket([this](const std::string& request) { return Answer(request); });
  Rotate("key");
  node_.SetVariable("DSEC_STORE", "s3://bucket?endpoint=http://" + bucket.host());
  for (const bool on_purpose : {false, true}) {
    Use({{"AWS_ACCESS_KEY_ID", "key"}, {"AWS_SECRET_ACCESS_KEY", "secret"}});
    on_purpose ? void(node_.MustRun({"dsecfsd", "start"})) : Unmount(MountNew("base/a:1"));
    Use({{"AWS_ACCESS_KEY_ID", ""}, {"AWS_SECRET_ACCESS_KEY", ""}});
    EXPECT_EQ(TryMount("base/a:1").status, on_purpose ? 0 : 32);
    if (!on_purpose) MakeCold();
  }
}

}  // namespace
}  // namespace dsec

// The S3 store. The RealS3 tests run MinIO. Faults come from a mock.
#include <nlohmann/json.hpp>

#include <sched.h>
#include "base/thread_pool.h"
#include "benchmarks/stores/s3_server.h"
#include "layerstore/backends/aws_credentials.h"
#include "layerstore/backends/s3_client.h"
#include "layerstore/backends/s3_config.h"
#include "layerstore/backends/store_list.h"
#include "tests/layerstore/backends/store_contract.h"
#include "tests/support/errors.h"
#include "tests/support/mock_server.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::HasSubstr;

// Each test is a process of its own, so it may set variables.
class S3 : public testing::Test {
 protected:
  S3() {
    for (const char* name :
         {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE",
          "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}) {
      unsetenv(name);
    }
    setenv("AWS_SHARED_CREDENTIALS_FILE", credentials_.c_str(), 1);
    setenv("AWS_CONFIG_FILE", config_.c_str(), 1);
    setenv("no_proxy", "*", 1);
  }

  void WriteKey(const std::string& id, const std::string& secret,
                const std::string& more = "") const {
    ReplaceFile(credentials_,
                fmt::format("[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n{}", id,
                            secret, more));
  }
  static std::shared_ptr<ObjectStore> On(const MockServer& server) {
    return OpenStore("s3://b/p?endpoint=http://" + server.host());
  }
  static std::string Refusal(int status, const std::string& code, const std::string& more = "") {
    return Reply(status,
                 "<Error><Code>" + code + "</Code><Message>no</Message>" + more + "</Error>");
  }

  TestNode node_;
  const Path credentials_ = node_.scratch() / "credentials";
  const Path config_ = node_.scratch() / "config";
};

class RealS3 : public S3 {
 protected:
  void SetUp() override {
    const Path unpacked = ProgramPath("").parent_path().parent_path() / "servers/minio-server/bin";
    setenv("PATH", fmt::format("{}:{}", unpacked.native(), std::getenv("PATH")).c_str(), 1);
    SKIP_UNLESS(FindOnPath(S3Server::kProgram),
                "needs minio on PATH, or micromamba for tools/dev test to get it");
    variables_ = server_.emplace().Variables();
    WriteKey(variables_["AWS_ACCESS_KEY_ID"], variables_["AWS_SECRET_ACCESS_KEY"]);
    setenv("AWS_ENDPOINT_URL", variables_["AWS_ENDPOINT_URL"].c_str(), 1);
  }

  std::optional<S3Server> server_;
  std::map<std::string, std::string> variables_;
};

TEST_F(RealS3, KeepsTheContractInBothStylesAndUnderAnyPrefix) {
  const std::string by_host =
      fmt::format("?style=host&endpoint=http://localhost:{}", server_->port());
  ExpectContract(*OpenStore("s3://dsec"), *OpenStore("s3://dsec/" + by_host));
  const std::string odd = "s3://dsec/a b+c%41/ü=~(x)*'";
  ExpectContract(*OpenStore(odd + by_host), *OpenStore(odd + "/?region=eu-west-3"));
}

TEST_F(RealS3, AListingGoesOnPastItsFirstPage) {
  // The token of the second page then has a '+', as AWS's do.
  const auto store = OpenStore("s3://dsec/many+~~~>>>");
  ParallelFor(1100, 8, [&](size_t i) { store->Put(fmt::format("f/{}", i), ""); });
  const std::vector<std::string> keys = store->List("f/");
  EXPECT_EQ(keys.size(), 1100);
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), 1100);
}

TEST_F(RealS3, MistakesAreNamedAndAMendedKeyIsReadAgain) {
  OpenStore("s3://dsec/other")->Put("file", "");
  EXPECT_FAILS(kFailed, "is not a store", PrepareStore(*OpenStore("s3://dsec/other")));
  EXPECT_FAILS(kFailed, "make the bucket", PrepareStore(*OpenStore("s3://missing")));
  WriteFile(credentials_, "");
  EXPECT_FAILS(kFailed, "no credentials were found", PrepareStore(*OpenStore("s3://dsec/a")));
  WriteKey(variables_["AWS_ACCESS_KEY_ID"], "wrong");
  const auto store = OpenStore("s3://dsec/a");
  EXPECT_FAILS(kFailed,
               "check the credentials in the profile 'default' of " + credentials_.native(),
               PrepareStore(*store));
  WriteKey(variables_["AWS_ACCESS_KEY_ID"], variables_["AWS_SECRET_ACCESS_KEY"]);
  PrepareStore(*store);
  EXPECT_TRUE(IsStore(*store));
}

TEST_F(RealS3, TheProgramsBuildSyncMountAndCollectThere) {
  SKIP_UNLESS_ROOT();
  const std::string content = RandomBytes(1, 3 * kMiB);
  node_.MustRun({"mkdsec-layer", "build", "base/a:1", "-"}, Tar({TarFile("a", content)}));
  node_.MustRun({"dsec-sync", node_.store(), "s3://dsec/cloud"});
  node_.SetVariable("DSEC_STORE", "s3://dsec/cloud");
  node_.MustRun({"mkdsec-layer", "build", "workspace/b:1", "-"},
                Tar({TarFile("b", content.substr(0, kMiB))}));
  const auto usage = [&] {
    return nlohmann::json::parse(
        node_.MustRun({"mkdsec-layer", "du", "--json"}))["store"]["stored_bytes"];
  };
  EXPECT_LT(usage(), 3.3 * kMiB);
  node_.MustRun({"mkdsec-layer", "rm", "base/*"});
  node_.MustRun({"mkdsec-layer", "gc", "--grace", "0s"});
  EXPECT_LT(usage(), 1.1 * kMiB);
  node_.MustRun({"mkdsec-layer", "verify"});
  node_.MustRun({"mount.dsec", "workspace/b:1", node_.scratch() / "", "-o", "ro"});
  EXPECT_TRUE(ReadFile(node_.scratch() / "b") == content.substr(0, kMiB));
  node_.MustRun({"umount", node_.scratch()});
  EXPECT_THAT(node_.MustRun({"dsec-sync", "s3://dsec/cloud", node_.store()}),
              HasSubstr("synced workspace/b:1"));
}

TEST_F(S3, SettingsComeFromTheAddressThenVariablesThenFiles) {
  const auto load = [](const std::string& url) { return S3Access::Load(S3Location::Parse(url)); };
  EXPECT_THAT(load("s3://b").BucketUrl("b"), testing::StartsWith("https://b.s3.us-east-1."));
  EXPECT_THAT(load("s3://b.c").BucketUrl("b.c"), testing::EndsWith("/b.c"));
  WriteFile(credentials_,
            "\xEF\xBB\xBF# keys\r\n[ work ]\r\nAWS_ACCESS_KEY_ID=id ; "
            "note\r\naws_secret_access_key = \"a/b=#c\"\r\n");
  WriteFile(config_,
            "[default]\nregion=r0\n[profile work]\nregion = r1\nendpoint_url = http://h:1/\ns3 =\n "
            " addressing_style = virtual\n");
  setenv("AWS_PROFILE", "work", 1);
  EXPECT_THAT(load("s3://b"), testing::FieldsAre("http://h:1", "r1", false, S3Service::kS3));
  EXPECT_EQ(FindCredentials("", "r", {}).key, (AwsKey{"id", "a/b=#c"}));
  setenv("AWS_REGION", "r2", 1);
  setenv("AWS_ACCESS_KEY_ID", "other", 1);
  EXPECT_FAILS(kFailed, "half of a key", FindCredentials("", "r", {}));
  setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
  EXPECT_THAT(load("s3://b?style=path"),
              testing::FieldsAre("http://h:1", "r2", true, S3Service::kS3));
  EXPECT_EQ(FindCredentials("", "r", {}).key, (AwsKey{"other", "secret"}));
  EXPECT_EQ(load("s3://b?profile=work&region=r3").region, "r3");
  EXPECT_EQ(FindCredentials("work", "r", {}).key.id, "id");
  EXPECT_FAILS(kFailed, "no profile 'none'", load("s3://b?profile=none"));
  for (const char* url : {"s3://", "s3://id:secret@b/", "s3://b/../c", "s3://b?colour=red",
                          "s3://b?style=x", "s3://b?endpoint=h:1"}) {
    EXPECT_FAILS(kUsage, "", OpenStore(url)) << url;
  }
}

TEST_F(S3, ThrottlingAndServerFailuresAreTriedAgain) {
  std::atomic<size_t> count = 0;
  const std::string answers[] = {Refusal(503, "SlowDown"), Refusal(500, "InternalError"),
                                 Reply(200, "data").substr(0, Reply(200, "data").size() - 2),
                                 Reply(200, "data")};
  MockServer server([&](const std::string&) { return answers[count++ % 4]; });
  EXPECT_EQ(On(server)->Get("k"), "data");
  On(server)->Put("k", "body");
  EXPECT_EQ(server.Count("\r\n\r\nbody"), 4);
  EXPECT_FAILS(kUnavailable, "SlowDown", On(server)->Get("k", {.once = true}));
}

TEST_F(S3, ARotatedKeyAndTheBucketsRegionAreTakenUp) {
  WriteKey("old", "secret", "aws_session_token = first\n");
  const auto has = [](const std::string& request, const char* words) {
    return request.find(words) != std::string::npos;
  };
  std::atomic<bool> expired = false;
  const MockServer server([&](const std::string& request) {
    if (!has(request, "/eu-north-1/s3/"))
      return Refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>");
    const bool valid =
        has(request, expired ? "x-amz-security-token: second" : "x-amz-security-token: first");
    return valid ? Reply(200, "data") : Refusal(400, "ExpiredToken");
  });
  const auto store = On(server);
  EXPECT_EQ(store->Get("k", {.once = true}), "data");
  expired = true;
  EXPECT_FAILS(kFailed, "ExpiredToken", store->Get("k"));
  WriteKey("new", "secret", "aws_session_token = second\n");
  EXPECT_EQ(store->Get("k", {.once = true}), "data");
}

// The mocks follow each service's documentation, and stand in for it as a proxy on loopback.
TEST_F(S3, GoogleAndAliyunCreateOnceWithTheirOwnHeaders) {
  WriteKey("id", "secret");
  std::set<std::string> objects;
  const MockServer proxy([&](const std::string& request) {
    const auto has = [&](const char* words) { return request.find(words) != std::string::npos; };
    const bool is_new = objects.insert(request.substr(0, request.find('\r'))).second;
    if (has("googleapis")) {
      if (has("x-amz-") && has("x-goog-")) return Refusal(400, "ExcessHeaderValues");
      if (!has("GOOG4-HMAC-SHA256 Credential=id/") ||
          !has("x-goog-date;x-goog-if-generation-match,"))
        return Refusal(403, "AccessDenied");
      return is_new || !has("x-goog-if-generation-match: 0") ? Reply(200)
                                                             : Refusal(412, "PreconditionFailed");
    }
    if (!request.starts_with("PUT http://b.oss-"))
      return Refusal(403, "SecondLevelDomainForbidden");
    if (has("If-None-Match")) return Refusal(501, "NotImplemented");
    return is_new || !has("x-oss-forbid-overwrite: true") ? Reply(200)
                                                          : Refusal(409, "FileAlreadyExists");
  });
  setenv("no_proxy", "none.invalid", 1);
  setenv("http_proxy", proxy.host().c_str(), 1);
  for (const std::string host : {"mock.invalid.googleapis.com", "oss-mock.invalid.aliyuncs.com",
                                 "oss-own.invalid&service=oss"}) {
    const auto store = OpenStore("s3://b?endpoint=http://" + host);
    EXPECT_TRUE(store->Create("key", "first")) << host;
    EXPECT_FALSE(store->Create("key", "second")) << host;
  }
  EXPECT_FAILS(kFailed, "style=host",
               OpenStore("s3://b?endpoint=http://oss-own.invalid")->Put("k", ""));
  EXPECT_FAILS(kFailed, "service=oss",
               OpenStore("s3://b?endpoint=http://oss-own.invalid&style=host")->Create("k", ""));
}

TEST_F(RealS3, ARoleIsAssumedAndUsed) {
  WriteFile(config_,
            "[profile role]\nrole_arn = arn:aws:iam::1:role/r\nsource_profile = default\n");
  // MinIO's token service starts a moment after its buckets.
  Eventually([] { return BestEffort([] { FindCredentials("role", "us-east-1", {}); }); });
  const AwsCredentials role = FindCredentials("role", "us-east-1", {});
  EXPECT_NE(role.key.token, "");
  EXPECT_GT(role.expires, UnixSeconds());
  OpenStore("s3://dsec?profile=role")->Put("key", "value");
  EXPECT_EQ(OpenStore("s3://dsec")->Get("key"), "value");
}

// A second server, so that nothing depends on MinIO's habits.
TEST_F(S3, SeaweedFsKeepsTheContract) {
  const Path program = ProgramPath("").parent_path().parent_path() / "servers/seaweedfs/bin/weed";
  SKIP_UNLESS(exists(program) && geteuid() == 0,
              "needs root, and the SeaweedFS that tools/dev test --all gets");
  // It listens on several fixed ports, so it gets a network of its own.
  ASSERT_EQ(unshare(CLONE_NEWNET), 0);
  node_.MustRun({"ip", "link", "set", "lo", "up"});
  const Path users = node_.scratch() / "users.json";
  WriteFile(
      users,
      R"({"identities": [{"name": "u", "credentials": [{"accessKey": "id", "secretKey": "secret"}], "actions": ["Admin"]}]})");
  const Fd log = Open(node_.scratch() / "log", O_WRONLY | O_CREAT);
  const Process server = Process::Spawn(
      {program, "server", "-dir=.", "-ip=127.0.0.1", "-s3", "-s3.config=users.json",
       "-master.volumeSizeLimitMB=64"},
      {.descriptors = {{1, log.get()}, {2, log.get()}}, .directory = node_.scratch()});
  WriteKey("id", "secret");
  setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:8333", 1);
  S3Client client({"s3://dsec"});
  while (!BestEffort([&] {
    client.Send({.http = {.method = "PUT"}, .once = true});
    OpenStore("s3://dsec/ready")->Put("key", "value");
  })) {
    std::this_thread::sleep_for(Duration(200));
  }
  const std::string odd = "s3://dsec/a b+c%41/ü=~(x)";
  ExpectContract(*OpenStore(odd), *OpenStore(odd));
  EXPECT_THAT(node_.MustRun({"dsec-bench", "check-store", "s3://dsec/check+ed", "--size=8M"}),
              HasSubstr("passed"));
}

TEST_F(RealS3, PassesTheCheckForOperators) {
  SKIP_UNLESS_ROOT();
  EXPECT_THAT(node_.MustRun({"dsec-bench", "check-store", "s3://dsec/a+b", "--size=8M"}),
              HasSubstr("latency"));
  EXPECT_THAT(OpenStore("s3://dsec")->List(""), testing::IsEmpty());
  const CommandResult elsewhere = node_.Run(
      {"dsec-bench", "check-store", "s3://dsec/a", "--size=8M", "--second-reader=s3://dsec/b"});
  EXPECT_THAT(elsewhere.out, testing::ContainsRegex("FAILED +a second reader"));
}

TEST_F(S3, AServerThatIgnoresConditionsGetsNoRef) {
  MockServer server([](const std::string&) { return Reply(200); });
  EXPECT_FAILS(kFailed, "does not enforce conditional writes", On(server)->Create("refs/x", "a"));
  EXPECT_EQ(server.Count("refs/x"), 0);
}

TEST_F(S3, ACreateWhoseAnswerWasLostStillWins) {
  std::atomic<int> writes = 0;
  const MockServer server([&](const std::string& request) {
    if (request.starts_with("GET")) return Reply(200, "mine");
    return request.starts_with("PUT /b/p/k ") && writes++ % 2 == 0
               ? ""
               : Refusal(412, "PreconditionFailed");
  });
  EXPECT_TRUE(On(server)->Create("k", "mine"));
  EXPECT_FALSE(On(server)->Create("k", "another"));
}

TEST_F(S3, AListingThatMayBeIncompleteIsAnError) {
  for (const char* page : {"<html>a proxy's page</html>",
                           "<ListBucketResult><IsTruncated>false</IsTruncated><Contents>",
                           "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
                           "<ListBucketResult><NextContinuationToken>same</NextContinuationToken></"
                           "ListBucketResult>"}) {
    const MockServer server([&](const std::string&) { return Reply(200, page); });
    EXPECT_FAILS(kFailed, "not one of S3's", On(server)->List("refs/")) << page;
  }
}

}  // namespace
}  // namespace dsec

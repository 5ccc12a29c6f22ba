// AWS's chain of credentials. Every service is a mock on loopback.

#include "base/files.h"
#include "base/thread_pool.h"
#include "layerstore/backends/aws_credentials.h"
#include "tests/support/errors.h"
#include "tests/support/mock_server.h"

namespace dsec {
namespace {

class AwsChain : public testing::Test {
 protected:
  AwsChain() {
    variables_["HOME"] = directory_.path();
    variables_["no_proxy"] = "*";
    variables_["AWS_CONFIG_FILE"] = directory_.path() / "config";
    variables_["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = variables_["AWS_ENDPOINT_URL_STS"] = url_;
    variables_[kNoInstanceVariable] = "false";
  }

  AwsCredentials Find(const std::string& config = "") {
    WriteFile(variables_["AWS_CONFIG_FILE"], config);
    return FindCredentials("", "eu-west-1", StoreVariables(variables_));
  }

  static std::string AsJson(const std::string& id) {
    return R"({"Version": 1, "AccessKeyId": ")" + id +
           R"(", "SecretAccessKey": "s", "Token": "t", "Expiration": "2100-01-01T02:00:00.5+02:00"})";
  }

  std::string Answer(const std::string& request) const {
    const auto has = [&](const char* words) { return request.find(words) != std::string::npos; };
    const auto role = [](const std::string& action, const char* id) {
      return Reply(200,
                   fmt::format("<R><{0}Result><Credentials><AccessKeyId>{1}</"
                               "AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                               "<SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</"
                               "Expiration></Credentials></{0}Result></R>",
                               action, id));
    };
    if (has("PUT /latest/api/token") && has("ttl-seconds"))
      return needs_token_ ? Reply(200, "pass") : Reply(405);
    if (has("GET /latest/") && needs_token_ && !has("x-aws-ec2-metadata-token: pass"))
      return Reply(401);
    if (has("security-credentials/ ")) return has_role_ ? Reply(200, "node\n") : Reply(404);
    if (has("security-credentials/node ")) return Reply(200, AsJson("instance"));
    if (has("GET /task "))
      return has("Authorization: pod\r") ? Reply(200, AsJson("container")) : Reply(401);
    if (has("WebIdentityToken=a%2Bb") && !has("Authorization"))
      return role("AssumeRoleWithWebIdentity", "web");
    if (has("RoleArn=first") && has("Credential=instance/") && has("/eu-west-1/sts/"))
      return role("AssumeRole", "first");
    if (has("RoleArn=second") && has("Credential=first/") && has("ExternalId=x"))
      return role("AssumeRole", "second");
    return Reply(403,
                 "<ErrorResponse><Error><Code>AccessDenied</Code><Message>not "
                 "you</Message></Error></ErrorResponse>");
  }

  static constexpr int64_t kYear2100 = 4102444800;
  const TemporaryDirectory directory_;
  std::atomic<bool> needs_token_ = true;
  std::atomic<bool> has_role_ = true;
  MockServer services_{[this](const std::string& request) { return Answer(request); }};
  const std::string url_ = "http://" + services_.host();
  std::map<std::string, std::string> variables_ = WithoutStoreVariables();
};

TEST_F(AwsChain, EachSourceCountsForMoreThanTheOnesAfterIt) {
  EXPECT_THAT(Find(),
              testing::FieldsAre(AwsKey{"instance", "s", "t"}, testing::_, kYear2100, true));
  variables_["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = url_ + "/task";
  EXPECT_FAILS(kFailed, "the container's role: HTTP status 401", Find());
  WriteFile(variables_["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = directory_.path() / "pod",
            "pod\n");
  EXPECT_EQ(Find().key.id, "container");
  WriteFile(directory_.path() / "a key", AsJson("process"));
  const std::string process = "[default]\ncredential_process = cat \"$HOME/a key\"\n";
  EXPECT_EQ(Find(process).key.id, "process");
  WriteFile(variables_["AWS_WEB_IDENTITY_TOKEN_FILE"] = directory_.path() / "token", "a+b\n");
  EXPECT_FAILS(kFailed, "AWS_ROLE_ARN", Find(process));
  variables_["AWS_ROLE_ARN"] = "pod";
  EXPECT_THAT(Find(process),
              testing::FieldsAre(AwsKey{"web", "s", "t"}, testing::_, kYear2100, true));
  variables_["AWS_ACCESS_KEY_ID"] = variables_["AWS_SECRET_ACCESS_KEY"] = "own";
  EXPECT_EQ(Find(process).key.id, "own");
}

TEST_F(AwsChain, AnInstanceMayBeOldOrHaveNoRoleOrBeSwitchedOff) {
  needs_token_ = false;
  EXPECT_EQ(Find().key.id, "instance");
  has_role_ = false;
  EXPECT_EQ(Find().key.id, "");
  const int asked = services_.Count("/latest/");
  variables_[kNoInstanceVariable] = "TRUE";
  EXPECT_EQ(Find().origin, "the instance lookup is switched off");
  EXPECT_EQ(services_.Count("/latest/"), asked);
}

TEST_F(AwsChain, RolesAreAssumedInTurn) {
  EXPECT_EQ(Find("[default]\nrole_arn=second\nexternal_id=x\nsource_profile=a\n"
                 "[profile a]\nrole_arn=first\ncredential_source=Ec2InstanceMetadata\n")
                .key.id,
            "second");
}

TEST_F(AwsChain, ALoginIsLeftToTheAwsProgram) {
  WriteFile(directory_.path() / "aws",
            "#!/bin/sh\n[ \"$*\" = 'configure export-credentials --profile=default' ] && echo '" +
                AsJson("sso") + "'\n",
            0755);
  setenv("PATH", fmt::format("{}:{}", directory_.path().native(), std::getenv("PATH")).c_str(), 1);
  EXPECT_EQ(Find("[default]\nsso_session = work\n").key.id, "sso");
}

TEST_F(AwsChain, AProfileThatCannotBeUsedIsNeverAnonymous) {
  const std::pair<const char*, const char*> cases[] = {
      {"role_arn=r", "give it a source_profile"},
      {"role_arn=r\nsource_profile=default", "circle"},
      {"role_arn=r\nsource_profile=a\n[profile a]", "has no credentials"},
      {"role_arn=r\nsource_profile=default\naws_access_key_id=i\naws_secret_access_key=s",
       "AccessDenied (not you)"},
      {"role_arn=r\nweb_identity_token_file=/missing", "/missing"},
      {"credential_process=echo locked >&2; exit 3", "status 3: locked"},
      {"credential_process=echo hidden", "is not a JSON object"},
      {"credential_process=echo {}", "no AccessKeyId"}};
  for (const auto& [profile, cause] : cases) {
    EXPECT_FAILS(kFailed, cause, Find(fmt::format("[default]\n{}\n", profile))) << profile;
  }
  for (const char* url : {"http://127.0.0.1.invalid/", "http://localhost:1@elsewhere.invalid/"}) {
    variables_["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = url;
    EXPECT_FAILS(kFailed, "must be https", Find());
  }
}

TEST(CredentialCache, RenewsOnceBeforeExpiryAndOutlivesAFailure) {
  CredentialCache cache;
  std::atomic<int> calls = 0;
  int64_t life = 3600;
  const auto find = [&] {
    return AwsCredentials{{std::to_string(++calls)}, "", UnixSeconds() + life};
  };
  const auto fail = []() -> AwsCredentials { Fail(ErrorKind::kUnavailable, "down"); };
  ParallelFor(16, 16, [&](size_t) { EXPECT_EQ(cache.Get(find).key.id, "1"); });
  EXPECT_EQ(cache.Get(fail, /*refused=*/true).key.id, "1");
  life = 2;
  const AwsCredentials brief = cache.Get(find, /*refused=*/true);
  life = 0;
  while (UnixSeconds() < brief.expires - 1) std::this_thread::sleep_for(Duration(20));
  EXPECT_EQ(cache.Get(find).key.id, "3");
  EXPECT_FAILS(kUnavailable, "down", cache.Get(fail));
}

// The expected value is from the examples of signing in Amazon S3's API reference.
TEST(AwsSignature, EqualsThePublishedExample) {
  HttpRequest request{.url = "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J"};
  SignRequest(request, {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
              {"us-east-1", "s3"}, 1369353600);
  EXPECT_THAT(
      request.headers.back(),
      testing::EndsWith("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

}  // namespace
}  // namespace dsec

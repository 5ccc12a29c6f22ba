// Tests how AWS's credentials and config files are read. These tests open no connection.
#include <gtest/gtest.h>

#include "base/files.h"
#include "layerstore/backends/aws_profile.h"
#include "layerstore/backends/s3_config.h"
#include "tests/support/errors.h"

namespace dsec {
namespace {

class AwsFiles : public testing::Test {
 protected:
  S3Access Load(const std::string& profile, std::string_view credentials) {
    return S3Access::Load({.bucket = "b", .profile = profile}, With(credentials));
  }

  StoreVariables With(std::string_view credentials) {
    WriteFile(file_, credentials);
    std::map<std::string, std::string> variables = WithoutStoreVariables();
    variables["HOME"] = directory_.path();
    variables["AWS_SHARED_CREDENTIALS_FILE"] = file_;
    return StoreVariables(variables);
  }

  const TemporaryDirectory directory_;
  const Path file_ = directory_.path() / "credentials";
};

TEST_F(AwsFiles, KeepsLongValuesWhole) {
  const std::string token = std::string(100'000, 'x') + ":a;b#c==";
  EXPECT_EQ(AwsProfile::Read(
                "p", With("[p]\naws_session_token = " + token + " # note"))["aws_session_token"],
            token);
}

TEST_F(AwsFiles, TellsLongProfileNamesApart) {
  const std::string name(80, 'p');
  const std::string text = fmt::format("[{0}1]\nregion=one\n[{0}2] ; note\nregion=two\n", name);
  EXPECT_EQ(Load(name + "1", text).region, "one");
  EXPECT_EQ(Load(name + "2", text).region, "two");
  EXPECT_FAILS(kFailed, "there is no profile", Load(name.substr(0, 49), text));
}

TEST_F(AwsFiles, ReadsNestedKeysAndSkipsOtherLines) {
  const S3Access access =
      Load("p", "[p]\n#region=no\nnonsense\ns3 =\n  addressing_style = path\nregion = r\n");
  EXPECT_TRUE(access.path_style);
  EXPECT_EQ(access.region, "r");
  EXPECT_EQ(Load("empty", "[empty]\n").region, "us-east-1");
}

TEST_F(AwsFiles, NamesAFileThatIsUtf16) {
  const std::string_view utf16("\xFF\xFE[\0p\0]\0", 8);
  EXPECT_FAILS(kFailed, file_.native(), Load("p", utf16));
  EXPECT_FAILS(kFailed, "save it as UTF-8", Load("p", utf16));
}

}  // namespace
}  // namespace dsec

// No command does something other than what was meant, and then exits with 0.
#include <gmock/gmock.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Intent : public testing::Test {
 protected:
  using Words = std::vector<std::string>;

  void SetUp() override {
    for (const char* name : {"base/os:1", "workspace/a:1", "workspace/b:1"}) {
      node_.MustRun({"mkdsec-layer", "build", name, "-"}, Tar({TarFile("name", name)}));
    }
  }
  // In the scratch directory.
  CommandResult Try(Words words, const std::string& program = "mkdsec-layer") const {
    words.insert(words.begin(), {"env", "-C", node_.scratch(), ProgramPath(program)});
    return node_.Run(words);
  }
  std::string Do(const Words& words) const {
    const CommandResult result = Try(words);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  }
  void ExpectRefusal(const Words& words, const std::string& remedy,
                     const std::string& program = "mkdsec-layer") const {
    const std::vector<std::string> before = ListDirectory(node_.scratch());
    const CommandResult result = Try(words, program);
    EXPECT_NE(result.status, 0);
    EXPECT_THAT(result.err, HasSubstr(remedy));
    EXPECT_EQ(ListDirectory(node_.scratch()), before);
  }

  TestNode node_;
};

TEST_F(Intent, ListTakesPatterns) {
  EXPECT_THAT(
      Do({"list", "workspace/*"}),
      AllOf(HasSubstr("workspace/a:1"), HasSubstr("workspace/b:1"), Not(HasSubstr("base/"))));
  EXPECT_THAT(Try({"list", "env/*"}).err, HasSubstr("'env/*' matches no name"));
  ExpectRefusal({"list", "--store", "mistyped"}, "does not exist");
}

TEST_F(Intent, DiffShowsSettings) {
  Do({"compose", "env/a:1", "base/os:1", "--env", "A=1", "--env", "SAME=1"});
  Do({"compose", "env/a:2", "base/os:1", "--env", "A=2", "--env", "SAME=1", "--user", "ann"});
  EXPECT_THAT(Do({"diff", "env/a:1", "env/a:2"}),
              AllOf(HasSubstr(R"(env/A: "1" -> "2")"), HasSubstr(R"(user: null -> "ann")"),
                    HasSubstr("2 settings changed")));
  EXPECT_THAT(nlohmann::json::parse(Do({"diff", "--json", "env/a:1", "env/a:1"}))["settings"],
              testing::IsEmpty());
}

TEST_F(Intent, AMistypedPlaceIsNotMade) {
  for (const char* store : {"s3:/images/x", "s3:images", "https:/host/x", "s3//images"}) {
    ExpectRefusal({"build", "base/b:1", ".", "--store", store}, "write s3://BUCKET");
    ExpectRefusal({node_.store(), store}, "write s3://BUCKET", "dsec-sync");
  }
  ExpectRefusal({"build", "base/b:1", ".", "--store=~/store"}, "named ~");
  ExpectRefusal({"build", "base/b:1", ".", "--store", "no/such/store"}, "no/such does not exist");
  ExpectRefusal({node_.store(), "no/such/store"}, "no/such does not exist", "dsec-sync");
  for (const char* file : {"dir:out", "docker:/host/name", "s3://bucket/key"}) {
    ExpectRefusal({"export", "base/os:1", file}, "is not a destination");
  }
  Do({"export", "base/os:1", "./oci:out"});
}

TEST_F(Intent, ExcludeForgivesBlanksAndNamesWhatMatchedNothing) {
  for (const char* name : {".env", "key", "log", "kept"}) WriteFile(node_.scratch() / name, "");
  WriteFile(node_.scratch() / "list", "\xEF\xBB\xBF# comment\r\nl*\r\n!log\r\n");
  const CommandResult built =
      Try({"build", "base/b:1", ".", "--exclude", ".env ", "--exclude", "key\r", "--exclude",
           "!kept", "--exclude", "absent", "--exclude-from", "list"});
  EXPECT_THAT(built.err, HasSubstr("2 patterns matched nothing: '!kept', 'absent'"));
  EXPECT_EQ(Do({"ls", "base/b:1"}), "kept\nlog\n");
  ExpectRefusal({"build", "base/b:2", ".", "--exclude-from", "absent"}, "--exclude-from absent");
}

TEST_F(Intent, PathIsPrependedAndNeverExpanded) {
  for (const char* variable : {"PATH=/opt/venv/bin:$PATH", "PATH=${PATH}:/opt"}) {
    ExpectRefusal({"compose", "env/a:1", "base/os:1", "--env", variable}, "--path-prepend");
  }
  ExpectRefusal({"compose", "env/a:1", "base/os:1", "--env", "PYTHONPATH=/a:$PYTHONPATH"},
                "whole value");
  Do({"compose", "env/a:1", "base/os:1", "--env", "A=$AB", "--path-prepend", "/1", "--path-prepend",
      "/2"});
  Do({"compose", "env/a:2", "env/a:1", "--path-prepend", "/2", "--path-append", "/3"});
  const auto defaults = [&](const char* name) {
    return nlohmann::json::parse(Do({"inspect", "--json", name}))["defaults"];
  };
  EXPECT_EQ(defaults("env/a:1")["path_prepend"], Words({"/1", "/2"}));
  EXPECT_EQ(defaults("env/a:2")["path_prepend"], Words({"/2", "/1"}));
  EXPECT_EQ(defaults("env/a:2")["path_append"], Words({"/3"}));
}

TEST_F(Intent, TheBuildersFilesInAWorkspaceBecomeRoots) {
  SKIP_UNLESS_ROOT();
  for (const int owner : {1000, 1001}) {
    const Path file = node_.scratch() / std::to_string(owner);
    WriteFile(file, "");
    ASSERT_EQ(chown(file.c_str(), owner, owner), 0);
  }
  node_.SetVariable("SUDO_UID", "1000");
  node_.SetVariable("SUDO_GID", "1000");
  const auto owners = [&](Words build) {
    build.insert(build.begin(), "build");
    Do(build);
    Words found;
    for (const auto& entry : nlohmann::json::parse(Do({"ls", "--json", build[1]})))
      found.push_back(entry["uid"].dump());
    return found;
  };
  EXPECT_EQ(owners({"workspace/c:1", "."}), Words({"0", "1001"}));
  EXPECT_EQ(owners({"workspace/c:2", ".", "--owner", "keep"}), Words({"1000", "1001"}));
  EXPECT_EQ(owners({"base/c:1", "."}), Words({"1000", "1001"}));
}

TEST_F(Intent, APinBelongsToWhatWasPinned) {
  const std::string base =
      nlohmann::json::parse(Do({"pin", "--json", "base/os:1,workspace/a:1"}))[0]["digest"];
  Do({"pin", "base/os:1,workspace/b:1"});
  Do({"tag", "workspace/a:1", "workspace/twin:1"});
  const std::string twin = nlohmann::json::parse(
      Do({"pin", "--json", "workspace/twin:1", "workspace/a:1"}))[0]["digest"];
  Do({"rm", "*"});
  ExpectRefusal({"pin", "--remove", twin}, "give the name");
  ExpectRefusal({"pin", "--remove", "base/os:1"}, "not pinned");
  Do({"pin", "--remove", "base/os:1,workspace/a:1", "workspace/a:1"});
  Do({"gc", "--grace", "0s"});
  EXPECT_EQ(Do({"cat", base, "name"}), "base/os:1");
  EXPECT_EQ(Do({"cat", twin, "name"}), "workspace/a:1");
  Do({"pin", "--remove", "base/os:1,workspace/b:1", twin});
  Do({"gc", "--grace", "0s"});
  ExpectRefusal({"cat", base, "name"}, "is not in store");
}

}  // namespace
}  // namespace dsec

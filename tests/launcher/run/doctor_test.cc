// `dsec doctor` and `dsec config`.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/mount.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;
using Doctor = NodeTest;

json FindingAbout(const CommandResult& result, const std::string& subject) {
  const json report = json::parse(result.out);
  for (const json& finding : report.at("findings")) {
    if (finding.at("subject") == subject) return finding;
  }
  throw std::runtime_error("no finding about " + subject + " in " + result.out);
}

TEST_F(Doctor, PassesAWorkingMachine) {
  const CommandResult result = node_.Run({"dsec", "doctor", "--json"});
  EXPECT_EQ(result.status, 0) << result.out;
  EXPECT_EQ(json::parse(result.out).at("ok"), true);
  for (const char* subject :
       {"namespaces", "idmapped mounts", "seccomp", "disks", "cgroups", "erofs"}) {
    EXPECT_EQ(FindingAbout(result, subject).at("level"), "ok") << subject;
  }
  EXPECT_THAT(node_.MustRun({"dsec", "doctor"}), ContainsRegex("ok +namespaces +a container"));
}

TEST_F(Doctor, FailsARootWhoseOwnersCannotBeMapped) {
  const Mount ramfs("ramfs", node_.scratch(), "ramfs");
  const CommandResult result = node_.Run({"dsec", "doctor", "--json", "--root", node_.scratch()});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(FindingAbout(result, "idmapped mounts").at("level"), "failure");
  EXPECT_THAT(FindingAbout(result, "idmapped mounts").at("remedy"), HasSubstr("--root"));
}

TEST_F(Doctor, FailsWhereTheIdsAreNotOursToGive) {
  const CommandResult result =
      node_.Run({"unshare", "--map-root-user", "--mount", ProgramPath("dsec"), "doctor", "--json"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(FindingAbout(result, "namespaces").at("remedy"), HasSubstr("user namespace"));
}

TEST_F(Doctor, OnlyWarnsOfMissingCgroups) {
  const Mount nothing("tmpfs", "/sys/fs/cgroup", "tmpfs");
  const CommandResult result = node_.Run({"dsec", "doctor", "--json"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(FindingAbout(result, "cgroups").at("level"), "warning");
}

TEST_F(Doctor, OnlyWarnsOfAMissingSlirp) {
  SKIP_UNLESS_PROGRAM("slirp4netns");
  EXPECT_EQ(FindingAbout(node_.Run({"dsec", "doctor", "--json"}), "networks").at("level"), "ok");
  node_.SetVariable("PATH", node_.scratch());
  const json finding = FindingAbout(node_.Run({"dsec", "doctor", "--json"}), "networks");
  EXPECT_EQ(finding.at("level"), "warning");
  EXPECT_THAT(finding.at("remedy"), HasSubstr("apt-get install slirp4netns"));
}

TEST(Config, ShowsEachValueWithItsSource) {
  TestNode node;
  const Path file = node.scratch() / "settings.json";
  WriteFile(file, R"({"cache_size": "1G", "driver": "file", "name_ttl": "1s"})");
  node.SetVariable("DSEC_CONFIG", file);
  node.SetVariable("DSEC_DRIVER", "loop");
  const json shown =
      json::parse(node.MustRun({"dsec", "config", "--json", "--name-ttl", "2s", "--store", "/a",
                                "--store", "http://me:pw@localhost/b"}));
  const auto entry = [](const json& value, const std::string& source) {
    return json{{"value", value}, {"source", source}};
  };
  EXPECT_EQ(shown.at("name_ttl"), entry("2s", "--name-ttl"));
  EXPECT_EQ(shown.at("driver"), entry("loop", "DSEC_DRIVER"));
  EXPECT_EQ(shown.at("cache_size"), entry("1G", file));
  EXPECT_EQ(shown.at("idle_timeout"), entry("60s", "default"));
  EXPECT_EQ(shown.at("store"), entry(json::array({"/a", "http://me:***@localhost/b"}), "--store"));
  EXPECT_THAT(node.MustRun({"dsec", "config"}), ContainsRegex("driver +loop +DSEC_DRIVER\n"));
}

}  // namespace
}  // namespace dsec

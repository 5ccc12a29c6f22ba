// Tests the rules that exclude or change a source's entries, and hostile sources.
#include <gmock/gmock.h>

#include "base/text.h"
#include "builder/sources/sources.h"
#include "tests/builder/test_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

using testing::HasSubstr;

BuildOptions Excluding(const char* pattern) { return {.rules = {.exclude = {pattern}}}; }

Attributes AttributesAt(const TestStore& store, const std::string& environment, const char* path) {
  const StoredTree tree = store.Load(environment);
  return tree.merged().AttributesOf(tree.merged().FindPath(path, false).value());
}

TEST(Exclude, PatternsMatchAsInGitignore) {
  const std::tuple<const char*, const char*, bool> cases[] = {{".git", "./a/.git/config", true},
                                                              {".git", "a.git", false},
                                                              {"*.o", "a/b/.c.o", true},
                                                              {"/a", "a/b", true},
                                                              {"/a", "b/a", false},
                                                              {"./a", "b/a", false},
                                                              {"a/*.o", "/a//x.o", true},
                                                              {"a/*.o", "a/b/x.o", false},
                                                              {"a/b", "x/a/b", false},
                                                              {"a/**/z", "a/z", true},
                                                              {"a/**/z", "a/b/c/z", true},
                                                              {"a/**", "a", false},
                                                              {"a/**", "a/b/c", true},
                                                              {"out/", "out", false},
                                                              {"out/", "x/out/f", true},
                                                              {"\\*", "a", false},
                                                              {"[ab]?", "b\n", true},
                                                              {"*", ".", false},
                                                              {"a", "a/../b", false},
                                                              {"a", "a/../../a", false}};
  for (const auto& [pattern, path, excluded] : cases) {
    EXPECT_EQ(Excluding(pattern).rules.exclude.Cover(path, false), excluded)
        << pattern << " " << path;
  }
}

TEST(Exclude, AFileLeavesOutWhatGitDoes) {
  const TemporaryDirectory source;
  const std::vector<std::string> paths = {".env",   "#x",       "!x",      "a ",       "a",  "d/a",
                                          "d/keep", "d/e/keep", "d/e/f.o", "out/keep", "x.o"};
  for (const std::string& path : paths) {
    MakeDirectories((source.path() / path).parent_path());
    WriteFile(source.path() / path, "");
  }
  const TemporaryDirectory repository;
  Filter({"git", "init", "--quiet", "--bare", repository.path()});
  for (const char* text : {".env  \r\n#x\r\n", "\\#x\n\\!x\na\\ \n", "*\n!*/\n!keep\n",
                           "out/\n!out/keep\n", "*.o\n!/x.o\n", "d/**\n!d/keep\n!d/e/keep",
                           "!a\na\n", " a\n/\n!\n../a\n", "\xEF\xBB\xBF/a\n***/e\n"}) {
    WriteFile(repository.path() / "info/exclude", text);
    const std::string kept = Filter({"git", "--git-dir", repository.path(), "--work-tree",
                                     source.path(), "ls-files", "--others", "--exclude-standard"});
    BuildOptions options;
    options.rules.exclude.AddFile(text);
    const TestStore store;
    store.BuildFrom("base/a", source.path(), options);
    const StoredTree tree = store.Load("base/a");
    for (const std::string& path : paths) {
      EXPECT_EQ(tree.merged().FindPath(path, false).has_value(),
                std::ranges::count(Split(kept, '\n'), path) > 0)
          << text << " on " << path;
    }
  }
}

TEST(Exclude, NoExcludedByteReachesTheStore) {
  const TemporaryDirectory source;
  MakeDirectories(source.path() / "a/cache/deep");
  // The file exceeds the limit on headers. Skipping its data must not count towards that limit.
  WriteFile(source.path() / "a/cache/deep/large", RandomBytes(1, 33 * kMiB));
  WriteFile(source.path() / "cache", "1");
  const TestStore store;
  store.BuildFrom("base/directory", source.path(), Excluding("cache/"));
  store.Build("base/tar", Filter({"tar", "-c", "-C", source.path(), "."}), Excluding("cache/"));
  EXPECT_EQ(store.Show("base/directory"), "/700 a/ cache=1");
  EXPECT_EQ(store.Show("base/tar"), "/700 a/ cache=1");
  EXPECT_LT(store.PackBytes(), kKiB);
}

TEST(Exclude, WhiteoutsGoByWhatTheyHideAndLinksNeedTheirTarget) {
  const TestStore store;
  store.Build("base/a", Tar({TarFile(".kept"), TarFile(".d/kept"), TarFile("gone")}));
  store.Build("base/b",
              Tar({TarFile(".wh..kept"), TarFile(".d/.wh..wh..opq"), TarFile(".wh.gone")}),
              Excluding(".*"));
  EXPECT_EQ(store.Show("base/a,base/b"), ".d/ .d/kept= .kept=");
  EXPECT_FAILS(kContent, "'b': it is a hard link to a, which is excluded",
               store.Build("base/c", Tar({TarFile("a"), TarHardLink("b", "a")}), Excluding("a")));
}

TEST(Owner, CoversMissingParentsButNotThoseOfThePrefix) {
  const TestStore store;
  store.Build("base/a", Tar({TarDirectory("tmp", 01777)}));
  store.Build("workspace/a", Tar({TarFile("d/f")}),
              {.prefix = "/opt/app", .rules = {.owner = Owner{7, 8}}});
  for (const char* path : {"opt/app", "opt/app/d", "opt/app/d/f"}) {
    const Attributes attributes = AttributesAt(store, "workspace/a", path);
    EXPECT_EQ(std::pair(attributes.uid, attributes.gid), std::pair(7U, 8U)) << path;
  }
  EXPECT_EQ(AttributesAt(store, "workspace/a", "opt").uid, 0U);
  store.Build("workspace/b", Tar({TarFile("tmp/f")}), {.rules = {.owner = Owner{7, 8}}});
  EXPECT_EQ(AttributesAt(store, "base/a,workspace/b", "tmp").uid, 0U);
}

TEST(CommandLine, TheEpochClampsLaterTimesOnly) {
  TestNode node;
  const auto at = [](const char* path, const char* time) {
    return TarEntry{.path = path, .pax = {{"mtime", time}}};
  };
  node.SetVariable("SOURCE_DATE_EPOCH", "1000");
  EXPECT_EQ(node.MustRun({"mkdsec-layer", "build", "base/a", "-"},
                         Tar({at("a", "999.5"), at("b", "1000.5"), at("c", "2000")})),
            TestStore()
                    .Build("base/a", Tar({at("a", "999.5"), at("b", "1000"), at("c", "1000")}))
                    .ToString() +
                "\n");

  WriteFile(node.scratch() / "f", "");
  node.MustRun({"mkdsec-layer", "build", "base/b", node.scratch(), "--owner", "3000000000:5"});
  const Attributes attributes = AttributesAt(TestStore(node.store()), "base/b", "f");
  EXPECT_EQ(attributes.mtime, 1000);
  EXPECT_EQ(attributes.uid, 3000000000U);
}

TEST(CommandLine, ABadValueIsNamed) {
  TestNode node;
  const auto expect_named = [&](const char* flag, const char* value, const char* name) {
    const CommandResult result =
        node.Run({"mkdsec-layer", "build", "base/a", node.scratch(), flag, value});
    EXPECT_EQ(result.status, 2) << value;
    EXPECT_THAT(result.err, HasSubstr(name));
  };
  for (const char* owner : {"1000", "root:root", "1:", "1:2:3", "4294967295:0"}) {
    expect_named("--owner", owner, "--owner: ");
  }
  for (const char* pattern : {"/", ".", "../a"}) expect_named("--exclude", pattern, "--exclude: ");
  for (const char* epoch : {"yesterday", "-1", "1.5", "99999999999999999999"}) {
    node.SetVariable("SOURCE_DATE_EPOCH", epoch);
    expect_named("--owner", "0:0", "SOURCE_DATE_EPOCH: ");
  }
  EXPECT_FALSE(exists(node.store()));
}

TEST(BadSources, ReachNoFileOfTheHost) {
  const TemporaryDirectory host;
  const std::string outside = host.path();
  WriteFile(host.path() / "file", "of the host");
  const TreeSnapshot before = SnapshotTree(host.path());
  const TestStore store;
  store.Build("base/a", Tar({TarSymlink("l", outside), TarFile("l/file", "1"), TarFile("l/new"),
                             TarFile(outside + "/.wh.file")}));
  EXPECT_THAT(store.Show("base/a"), HasSubstr(outside.substr(1) + "/file=1"));
  for (const std::string& target : {outside + "/file", std::string("l/file")}) {
    EXPECT_FAILS(kContent, "'h': it is a hard link",
                 store.Build("base/b", Tar({TarSymlink("l", outside), TarHardLink("h", target)})));
  }
  const TemporaryDirectory source;
  std::filesystem::create_symlink(outside, source.path() / "l");
  store.BuildFrom("base/c", source.path());
  EXPECT_EQ(store.Show("base/c"), "/700 l->" + outside);
  EXPECT_EQ(Difference(before, SnapshotTree(host.path())), "");
}

TEST(Limits, OnDepthAndXattrsAreExact) {
  const TestStore store;
  const std::string deepest = Join(std::vector<std::string>(limits::kDepth, "d"), "/");
  store.Build("base/a", Tar({TarFile(deepest)}));
  EXPECT_FAILS(kContent, "deeper than 512", store.Build("base/a", Tar({TarFile(deepest + "/f")})));

  TarEntry file = TarFile("f");
  file.pax["SCHILY.xattr.user.a"] = std::string(limits::kXattrValue, 'v');
  store.Build("base/a", Tar({file}));
  file.pax["SCHILY.xattr.user.b"] = std::string(limits::kXattrValue, 'v');
  EXPECT_FAILS(kContent, "'f': the xattr user.b passes", store.Build("base/a", Tar({file})));
}

TEST(Limits, EntriesAreCountedAsTheyCome) {
  FileTree tree({});
  const auto fill = [&] {
    while (tree.entry_count() <= limits::kEntries) tree.MakeOpaque("");
  };
  EXPECT_FAILS(kContent, "more than 16000000 entries", fill());
}

TEST(Limits, HeadersAreRefusedBeforeTheyFillMemory) {
  const TestStore store;
  TarEntry file = TarFile("f");
  file.pax["comment"] = std::string(40 * kMiB, 'c');
  EXPECT_THROW(store.Build("base/a", Tar({file})), Error);

  // A map of holes has no limit of its own. This one is cut off long before its stated end.
  std::string map = "1000000000\n";
  while (map.size() < 40 * kMiB) map += "000000000000001\n";
  file = TarFile("f", map);
  file.pax = {{"GNU.sparse.major", "1"}, {"GNU.sparse.minor", "0"}, {"GNU.sparse.realsize", "9"}};
  EXPECT_FAILS(kContent, "headers pass the limit", store.Build("base/a", Tar({file})));
}

}  // namespace
}  // namespace dsec

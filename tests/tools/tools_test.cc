// mkdsec-layer and the settings, as a user meets them.
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/mount.h"
#include "base/text.h"
#include "benchmarks/stores/shaped_store.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

// The files under `directory`, with their sizes.
std::map<Path, uint64_t> FilesIn(const Path& directory) {
  std::map<Path, uint64_t> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory, absent)) {
    if (entry.is_regular_file(absent)) files[entry.path()] = entry.file_size(absent);
  }
  return files;
}

void ExpectFailure(const CommandResult& result, int status, const std::string& pattern) {
  EXPECT_EQ(result.status, status) << result.err;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, ContainsRegex(pattern));
  EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
}

class Mkdsec : public testing::Test {
 protected:
  CommandResult Run(Words words, std::string_view input = {}) const {
    words.insert(words.begin(), "mkdsec-layer");
    return node_.Run(words, input);
  }
  std::string Output(const Words& words, std::string_view input = {}) const {
    const CommandResult result = Run(words, input);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
    return std::string(Trim(result.out));
  }
  std::string Source(const std::string& name, const std::string& bytes) const {
    WriteFile(node_.scratch() / name, bytes);
    return node_.scratch() / name;
  }

  TestNode node_;
  const std::string tar_ = Tar({TarSymlink("bin", "usr"), TarFile("usr/f", RandomText(1, 90'000))});
};

TEST_F(Mkdsec, BuildsComposesResolvesListsAndInspects) {
  const std::string base = Output({"build", "base/os:1", Source("os.tar", tar_)});
  EXPECT_THAT(base, testing::MatchesRegex("sha256:[0-9a-f]{64}"));
  EXPECT_EQ(Output({"build", "base/os:1", "-"}, node_.MustRun({"gzip"}, tar_)), base);
  const std::string kit =
      Output({"build", "toolkit/kit", "-", "--prefix", "/bin", "--on", "base/os:1"},
             Tar({TarFile("tool", "1")}));
  const std::string env = Output({"compose", "env/task:1", "--env", "A=x,y=\"z\"", "base/os:1",
                                  "toolkit/kit", "--path-append", "/opt", "--workdir", "/usr"});
  Output({"build", "toolkit/kit", "-"}, Tar({}));

  EXPECT_EQ(Output({"resolve", "env/task:1,base/os:1"}), "env/task@" + env + ",base/os@" + base);
  EXPECT_THAT(Output({"resolve", env, "--json"}), HasSubstr(kit));
  EXPECT_THAT(Output({"list"}), ContainsRegex("base/os:1 +" + base + ".*env/task:1.*kit:latest"));
  EXPECT_THAT(Output({"list", "env/", "--json"}), AllOf(HasSubstr(env), Not(HasSubstr(base))));
  const std::string report = Output({"inspect", "env/task:1", "--json"});
  EXPECT_THAT(report, AllOf(HasSubstr(R"("A": "x,y=\"z\"")"), HasSubstr(R"("workdir": "/usr")"),
                            HasSubstr(R"("unpacked_bytes": 90001)")));
  EXPECT_THAT(Output({"inspect", "env/task:1"}), ContainsRegex("base/os:1 +4 +87.9 KiB"));

  const ShapedStore server(node_.store(), {});
  EXPECT_EQ(Output({"inspect", "env/task:1", "--json", "--store", node_.scratch() / "none",
                    "--store", server.url()}),
            report);
  ExpectFailure(Run({"build", "base/x", "-", "--store", server.url()}, tar_), 1, "the directory");
}

TEST_F(Mkdsec, BadInputGetsOneLineAndChangesNothing) {
  const std::string good = Source("good.tar", tar_);
  Output({"build", "base/os:1", good});
  Output({"build", "toolkit/kit:1", "-"}, Tar({TarFile("bin/tool")}));
  const std::string unknown = "base/os@sha256:" + std::string(64, '0');
  struct Case {
    Words words;
    int status;
    std::string pattern;
  };
  std::vector<Case> cases = {
      {{"build", "base/a", node_.scratch() / "no\nne"}, 1, "ne does not exist; give a directory"},
      {{"build", "base/a", Source("empty", "")}, 1, "empty: it is not a tar.*; give"},
      {{"build", "base/a", Source("text", RandomText(1, 2000))},
       1,
       "text: it is not a tar.*; give"},
      {{"build", "base/a", Source("cut", tar_.substr(0, 9000))}, 1, "'usr/f'.*cut short.*again"},
      {{"build", "debian:12", good}, 2, "'debian:12' is not a valid name; write KIND"},
      {{"build", "env/a", good}, 2, "compose"},
      {{"build", "base/a", good, "--on", "base/none"}, 1, "base/none:latest is not in store /"},
      {{"build", "base/a", good, "--threads", "0"}, 2, "from 1 to"},
      {{"build", "base/a", good, "--store", node_.scratch()}, 1, "not a store; give"},
      {{"build", "base/a", good, "--store", "ftp://127.0.0.1"}, 2, "not a kind of store"},
      {{"build", "toolkit/kit:1", good}, 1, "store /.*already exists.*--force"},
      {{"build", "base/a"}, 2, "SOURCE.*--help"},
      {{"compose", "env/a", "base/os:1", "toolkit/kit:1"}, 1, "hide the link /bin.*--on base/os:1"},
      {{"compose", "env/a", "base/os:2"}, 1, "base/os:2 is not in store /.*list"},
      {{"compose", "env/a", unknown}, 1, "is not in store"},
      {{"compose", "base/a", "base/os:1"}, 2, "env/NAME"},
      {{"compose", "env/a", "base/os:1", "--env", "A"}, 2, "K=V"},
      {{"compose", "env/a", "base/os:1", "--arch", "x86_64"}, 2, "amd64"},
      {{"resolve", unknown}, 1, "is not in store"},
      {{"inspect", "env/none"}, 1, "is not in store"},
      {{}, 2, "subcommand"}};
  for (const char* program : {"gzip", "zstd", "xz", "bzip2"}) {
    std::string bytes = node_.MustRun({program}, Tar({TarFile("f", RandomBytes(2, 400'000))}));
    bytes[bytes.size() * 9 / 10] ^= 1;
    cases.push_back({{"build", "base/a", Source(program, bytes)}, 1, "(damaged|checksum).*; "});
  }
  const auto before = FilesIn(node_.store());
  for (const auto& [words, status, pattern] : cases) {
    SCOPED_TRACE(Join(words, " "));
    ExpectFailure(Run(words), status, "^mkdsec-layer: .*" + pattern);
    EXPECT_EQ(FilesIn(node_.store()), before);
  }
}

TEST_F(Mkdsec, AFullDiskLeavesNoPackAtWhateverStep) {
  SKIP_UNLESS_ROOT();
  MakeDirectories(node_.store());
  const std::string tar = Tar({TarFile("f", RandomBytes(1, 10'000))});
  int pages = 2;
  for (; pages < 20; ++pages) {
    SCOPED_TRACE(pages);
    const Mount disk("tmpfs", node_.store(), "tmpfs", 0, "nr_blocks=" + std::to_string(pages));
    const CommandResult result = Run({"build", "base/a:1", "-"}, tar);
    if (result.status == 0) break;
    ExpectFailure(result, 1, "store /.*No space left on device; free some space");
    EXPECT_EQ(Output({"list", "--json"}), "[]");
    // Once the locations are there, another writer of the same layer may depend on the packs.
    const auto is_locations = [](const auto& file) {
      return file.first.extension() == ".locations";
    };
    if (std::ranges::any_of(FilesIn(node_.store()), is_locations)) continue;
    EXPECT_THAT(FilesIn(node_.store() / "packs"), ElementsAre());
  }
  EXPECT_THAT(pages, testing::AllOf(testing::Gt(5), testing::Lt(20)));
}

TEST_F(Mkdsec, ASignalRemovesTheNewPacks) {
  // A whole entry, so that the end of input would leave a valid tar.
  const std::string entry = EncodeTarEntry(TarFile("f", RandomBytes(1, 56 << 20)));
  for (const int signal : {SIGINT, SIGTERM}) {
    Pipe input = MakePipe();
    Process build = node_.Spawn({"mkdsec-layer", "build", "base/a", "-", "--threads", "1"},
                                {.descriptors = {{0, input.read_end.get()}}});
    input.read_end.Reset();
    WriteAll(input.write_end.get(), entry, "the pipe");
    ASSERT_TRUE(Eventually([&] { return !FilesIn(node_.store() / "packs").empty(); }));
    build.Signal(signal);
    if (signal == SIGINT) input.write_end.Reset();  // Ctrl-C ends a whole pipeline.
    EXPECT_EQ(build.Wait(), 128 + signal);
    EXPECT_THAT(FilesIn(node_.store()), ElementsAre(testing::Key(node_.store() / "dsec-store")));
  }
}

TEST_F(Mkdsec, NeedsNoRootAndGivesTheSameDigest) {
  SKIP_UNLESS_ROOT();
  const Path source = node_.scratch() / "source";
  MakeRandomTree(source, 1, {.entries = 60, .sockets = false});
  const std::string tar = node_.MustRun({"bsdtar", "--format=pax", "-cf", "-", "-C", source, "."});
  // The checkout may lie where nobody else can reach.
  const TemporaryDirectory home;
  std::filesystem::permissions(home.path(), std::filesystem::perms::all);
  std::filesystem::copy_file(ProgramPath("mkdsec-layer"), home.path() / "mkdsec-layer");
  const std::string digest = node_.MustRun(
      {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-i", "LC_ALL=C.UTF-8",
       "TZ=Asia/Tokyo", "DSEC_CONFIG=/dev/null", "HOME=" + home.path().native(),
       home.path() / "mkdsec-layer", "build", "base/a", "-"},
      tar);
  EXPECT_EQ(Trim(digest), Output({"build", "base/a", source}));
  EXPECT_TRUE(std::filesystem::exists(home.path() / ".local/share/dsec/store/refs"));
}

class SettingsFile : public testing::Test {
 protected:
  CommandResult Show(const std::string& text, Words flags = {}) {
    WriteFile(node_.scratch() / "config.json", text);
    node_.SetVariable("DSEC_CONFIG", node_.scratch() / "config.json");
    flags.insert(flags.begin(), {"dsec", "config"});
    return node_.Run(flags);
  }

  TestNode node_;
};

TEST_F(SettingsFile, YieldsToAVariableWhichYieldsToAFlag) {
  const std::string text = R"({"cache_size": "1G"})";
  EXPECT_THAT(Show("{}").out, ContainsRegex("cache_size +20G +default"));
  EXPECT_THAT(Show(text).out, ContainsRegex("cache_size +1G +/[^ ]*config.json"));
  node_.SetVariable("DSEC_CACHE_SIZE", "2G");
  EXPECT_THAT(Show(text).out, ContainsRegex("cache_size +2G +DSEC_CACHE_SIZE"));
  EXPECT_THAT(Show(text, {"--cache-size", "3G"}).out, ContainsRegex("3G +--cache-size"));
}

TEST_F(SettingsFile, ReadsAlikeWithCrlfOrAByteOrderMark) {
  const std::string clean = Show("{\n\"driver\": \"loop\"\n}\n").out;
  EXPECT_THAT(clean, ContainsRegex("driver +loop"));
  const std::string windows = "{\r\n\"driver\": \"loop\"\r\n}\r\n";
  std::string wide = "\xFF\xFE";
  for (const char letter : windows) wide += {letter, '\0'};
  for (const std::string& text : {windows, "\xEF\xBB\xBF" + windows}) {
    EXPECT_EQ(Show(text).out, clean);
  }
  EXPECT_THAT(Show(wide).err, HasSubstr("save it as UTF-8"));
}

TEST_F(SettingsFile, MistakesAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"cachesize": "1G"})", "unknown key \"cachesize\"; the keys are.*cache_size"},
      {R"({"cache_size": "lots"})", "'lots' is not a size"},
      {R"({"driver": "loop", "driver": "file"})", "stands twice"},
      {R"({"store": []})", "\"store\" cannot be"},
      {R"({"store": ["/a", "~/b"]})", "'~/b' is a relative path"},
      {"{\n\"driver\": loop}", "line 2.*correct the JSON"},
      {"", "it is empty"},
      {"\xEF\xBB\xBF \r\n", "it is empty"},
      {"[]", "write an object"}};
  for (const auto& [text, pattern] : cases) {
    ExpectFailure(Show(text), 1, std::string("config.json: .*") + pattern);
  }
}

}  // namespace
}  // namespace dsec

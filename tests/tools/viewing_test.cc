// ls, cat, diff, export and tag, as a user meets them.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "benchmarks/stores/shaped_store.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/profile_store.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

class Viewing : public testing::Test {
 protected:
  CommandResult Run(Words words, std::string_view input = {}) const {
    words.insert(words.begin(), "mkdsec-layer");
    return node_.Run(words, input);
  }
  std::string Output(const Words& words, std::string_view input = {}) const {
    const CommandResult result = Run(words, input);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
    return result.out;
  }
  Digest Build(const std::string& name, const std::vector<TarEntry>& entries) const {
    return Digest::Parse(Trim(Output({"build", name, "-"}, Tar(entries))));
  }
  void ExpectFailure(const Words& words, int status, const std::string& cause) const {
    const CommandResult result = Run(words);
    EXPECT_EQ(result.status, status) << result.err;
    EXPECT_EQ(result.out.size(), 0);
    EXPECT_THAT(result.err, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
  }
  static Path FirstPack(const Path& store, const Digest& layer) {
    return store / keys::Pack(ReadLocations(*OpenStore(store), layer).packs.at(0));
  }
  static void FlipByte(const Path& file, size_t offset) {
    std::string bytes = ReadFile(file);
    bytes.at(offset) ^= 1;
    ReplaceFile(file, bytes);
  }

  TestNode node_;
};

TEST_F(Viewing, FollowsLinksInsideTheTreeAloneAndEscapesNames) {
  const Path outside = node_.scratch() / "outside";
  WriteFile(outside, "host");
  Build("base/a:1", {TarDirectory("usr", 01777), TarFile("usr/a\nb \xFF", "odd"),
                     TarFile("usr/f", "low"), TarSymlink("bin", "/usr"), TarSymlink("loop", "loop"),
                     TarSymlink("up", "../../usr/f"), TarSymlink("out", outside)});
  Build("base/b:1", {TarFile("usr/f", "high")});
  const std::string both = "base/a:1,base/b:1";
  EXPECT_EQ(Output({"cat", both, "/bin/f", "up", "bin/a\nb \xFF"}), "highhighodd");
  EXPECT_EQ(Output({"ls", both, "bin"}), "a\\x0ab \\xff\nf\n");
  EXPECT_THAT(Output({"ls", both, "-l"}),
              HasSubstr("drwxrwxrwt     0     0          - 1970-01-01T00:00:00Z usr\n"));
  EXPECT_THAT(Output({"ls", both, "loop", "-l"}), testing::EndsWith(" loop -> loop\n"));
  ExpectFailure({"cat", both, "up", "out"}, 1, "out leads to nothing in " + both);
  ExpectFailure({"cat", both, "loop"}, 1, "loop leads to nothing");
  ExpectFailure({"cat", both, "bin"}, 1, "bin is not a regular file");
  ExpectFailure({"cat", both}, 2, "at least one file");
  ExpectFailure({"ls", both, "usr/f/x", "--json"}, 1, "leads to nothing");
  Build("base/empty:1", {});
  EXPECT_EQ(Output({"ls", "base/empty:1", "--json"}), "[]\n");
}

TEST_F(Viewing, DiffSaysWhatChangedAndCountsNewBytesOnceWithNoPack) {
  const std::string kept = RandomBytes(1, 500'000);
  const std::string fresh = RandomBytes(2, 2048);
  Build("base/a:1", {TarFile("old", kept), TarFile("edit", "1"), TarDirectory("d"),
                     TarSymlink("link", "a"), TarFile("type"), TarFile("same", "s")});
  Build("base/a:2", {TarFile("moved", kept), TarFile("edit", fresh), TarFile("twin", fresh),
                     TarDirectory("d", 0700), TarSymlink("link", "b"), TarDirectory("type"),
                     TarFile("same", "s")});
  RemoveTree(node_.store() / "packs");
  EXPECT_EQ(Output({"diff", "base/a:1", "base/a:2"}),
            "changed /d (mode)\nchanged /edit (content)\nchanged /link (target)\nadded   /moved\n"
            "removed /old\nadded   /twin\nchanged /type (type)\n"
            "2 added, 1 removed, 4 changed; 2.0 KiB new, 2.0 KiB as stored\n");
}

TEST_F(Viewing, ReadsManyFilesInFewRequestsAndOneFileInFewBytes) {
  std::vector<TarEntry> files = {TarFile("large", RandomBytes(0, 60 * kMiB))};
  for (int i = 1; i <= 5000; ++i) files.push_back(TarFile(std::to_string(i), RandomBytes(i, 100)));
  Build("base/a:1", files);
  std::atomic<uint64_t> list_bytes = 0;
  const auto count = [&](const ServedRequest& request) {
    if (request.path.ends_with(".chunks")) list_bytes += request.bytes;
  };
  {
    const ShapedStore server(node_.store(), {.on_request = count});
    EXPECT_EQ(Output({"cat", "base/a:1", "7", "--store", server.url()}), files[7].data);
  }
  EXPECT_THAT(list_bytes.load(),
              testing::AllOf(testing::Gt(0), testing::Le(kChunksPerPage * kChunkEntrySize)));

  const ShapedStore server(node_.store(), {});
  const std::string tar = Output({"export", "base/a:1", "-", "--store", server.url()});
  EXPECT_LT(server.counters().requests, 60);
  EXPECT_TRUE(node_.MustRun({"tar", "-xO", "./4999", "./large"}, tar) ==
              files[4999].data + files[0].data);
}

TEST_F(Viewing, DamageGivesAnErrorAndNoFileUnlessAnotherStoreHasTheChunk) {
  const std::string bytes = RandomBytes(1, 1'000'000);
  const Digest layer = Build("base/a:1", {TarFile("f", bytes)});
  const TemporaryDirectory other;
  Output({"build", "base/a:1", "-", "--store", other.path()}, Tar({TarFile("f", bytes)}));
  FlipByte(FirstPack(node_.store(), layer), 900'000);
  WriteFile(node_.scratch() / "old.tar", "old");
  for (const char* name : {"old.tar", "new.tar", "new.erofs"}) {
    ExpectFailure({"export", "base/a:1", node_.scratch() / name}, 1, "does not match its digest");
  }
  EXPECT_THAT(ListDirectory(node_.scratch()), ElementsAre("old.tar"));
  EXPECT_EQ(ReadFile(node_.scratch() / "old.tar"), "old");
  ExpectFailure({"cat", "base/a:1", "f"}, 1, "does not match its digest");
  ExpectFailure({"export", "base/a:1", "-"}, 1, "does not match its digest");

  FlipByte(FirstPack(other.path(), layer), 100);
  EXPECT_TRUE(Output({"cat", "base/a:1", "f", "--store", node_.store(), "--store", other.path()}) ==
              bytes);
  RemoveTree(node_.store() / "packs");
  ExpectFailure({"cat", "base/a:1", "f"}, 1, "is missing");
}

TEST_F(Viewing, ExportKeepsHoles) {
  const Path source = node_.scratch() / "source";
  MakeDirectories(source);
  const std::string name = std::string(200, 'n') + "\xFF";
  WriteFile(source / name, "start");
  std::filesystem::resize_file(source / name, 100 * kGiB);
  const std::string digest = Output({"build", "base/a:1", source});
  for (const char* file : {"out.tar", "out.erofs"}) {
    const Path path = node_.scratch() / file;
    Output({"export", "base/a:1", path});
    struct stat status{};
    Check(stat(path.c_str(), &status), "stat");
    EXPECT_LT(status.st_blocks * 512, kMiB) << file;
  }
  EXPECT_EQ(Output({"build", "base/b:1", node_.scratch() / "out.tar"}), digest);
}

TEST_F(Viewing, ExportWritesATimeBefore1970AsGnuTarReadsIt) {
  const Path source = node_.scratch() / "source";
  MakeDirectories(source);
  node_.MustRun({"touch", "-d", "@-4.25", source / "f"});
  Output({"build", "base/a:1", source});
  node_.MustRun({"tar", "-xC", node_.scratch(), "./f"}, Output({"export", "base/a:1", "-"}));
  EXPECT_EQ(std::filesystem::last_write_time(node_.scratch() / "f").time_since_epoch().count(),
            std::filesystem::last_write_time(source / "f").time_since_epoch().count());
}

TEST_F(Viewing, ExportRefusesWhatItCannotWriteAndSaysWhatItLeavesOut) {
  Build("base/a:1", {TarFile("usr/f"), TarSymlink("bin", "usr")});
  Build("toolkit/b:1", {TarFile("bin/tool")});
  const Fd terminal(Check(posix_openpt(O_RDWR | O_NOCTTY), "open a terminal"));
  Check(unlockpt(terminal.get()), "unlock it");
  ExpectFailure({"export", "base/a:1", ptsname(terminal.get())}, 2, "is a terminal");
  ExpectFailure({"export", "base/a:1", "-", "--format", "zip"}, 2, "choose tar or erofs");
  ExpectFailure({"export", "base/a:1", node_.scratch() / "a.tar.gz"}, 2, "compress");
  ExpectFailure({"export", "base/a:1", node_.scratch() / "no/a.tar"}, 1, "no/a.tar");
  ExpectFailure({"export", "base/a:1", node_.scratch()}, 1, "directory");
  ExpectFailure({"export", "base/a:1", "/dev/full"}, 1, "/dev/full");
  ExpectFailure({"export", "base/a:1,toolkit/b:1", "-"}, 1, "would hide the link");
  EXPECT_THAT(ListDirectory(node_.scratch()), ElementsAre());

  Check(mknod((node_.scratch() / "socket").c_str(), S_IFSOCK | 0600, 0), "make a socket");
  Output({"build", "base/c:1", node_.scratch()});
  const CommandResult result = Run({"export", "base/c:1", "-"});
  EXPECT_THAT(result.err, HasSubstr("./socket is a socket"));
  EXPECT_EQ(node_.MustRun({"tar", "-t"}, result.out), "./\n");
}

TEST_F(Viewing, NeedsNoRoot) {
  SKIP_UNLESS_ROOT();
  TarEntry secret = TarFile("secret", "bytes");
  secret.mode = 0;
  Build("base/a:1", {secret, {.path = "device", .type = TarEntry::kBlockDevice}});
  // Nobody may be able to reach the build directory.
  const Path program = node_.scratch() / "program";
  std::filesystem::copy(ProgramPath("mkdsec-layer"), program);
  node_.MustRun({"chmod", "-R", "a+rX", node_.scratch().parent_path()});
  node_.MustRun({"chmod", "a+w", node_.scratch()});
  for (Words words : {Words{"ls", "base/a:1", "-l"}, Words{"cat", "base/a:1", "secret"},
                      Words{"diff", "base/a:1", "base/a:1"}, Words{"export", "base/a:1", "-"},
                      Words{"export", "base/a:1", node_.scratch() / "a.erofs"}}) {
    words.insert(words.begin(),
                 {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program});
    const std::string unprivileged = node_.MustRun(words);
    EXPECT_EQ(unprivileged, Output({words.begin() + 5, words.end()}));
  }
}

TEST_F(Viewing, TagNamesLayersAndEnvironmentsAndCarriesTheProfile) {
  const Digest layer = Build("base/a:1", {TarFile("f", "1")});
  Build("base/a:2", {TarFile("f", "2")});
  const auto store = OpenStore(node_.store());
  // Recorded on the other version, so that only the name leads to it.
  AddToProfile(
      *store, LayerRef::Parse(Trim(Output({"resolve", "base/a:2"}))),
      {{Trace{.command = 7, .files = {{"f", 1}}, .reads = {{0, 0, {Sha256("2"), 1, 1}}}}}});
  EXPECT_EQ(Output({"tag", "base/a:1", "toolkit/b:1"}), layer.ToString() + "\n");
  EXPECT_EQ(Output({"cat", "toolkit/b:1", "f"}), "1");
  Build("toolkit/b:2", {TarFile("f", "3")});
  EXPECT_THAT(Output({"inspect", "toolkit/b:2", "--json"}), HasSubstr(R"("traces": 1)"));

  ExpectFailure({"tag", "base/a:2", "toolkit/b:1"}, 1, "--force");
  Output({"tag", "base/a:2", "toolkit/b:1", "--force"});
  EXPECT_EQ(Output({"cat", "toolkit/b:1", "f"}), "2");

  const std::string environment = Output({"compose", "env/a:1", "base/a:1", "--workdir", "/w"});
  EXPECT_EQ(Output({"tag", std::string(Trim(environment)), "env/b:1"}), environment);
  EXPECT_THAT(Output({"inspect", "env/b:1"}), HasSubstr("/w"));
  ExpectFailure({"tag", "env/a:1", "base/c:1"}, 2, "is an environment");
  ExpectFailure({"tag", "base/a:1", "env/c:1"}, 2, "is a layer");
  ExpectFailure({"tag", "base/a@sha256:" + std::string(64, '0'), "base/c:1"}, 1, "missing");
  ExpectFailure({"tag", "base/a@" + std::string(Trim(environment)), "base/c:1"}, 1, "missing");
  EXPECT_EQ(Run({"list", "base/c", "--json"}).out, "[]\n");
}

}  // namespace
}  // namespace dsec

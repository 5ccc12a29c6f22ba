// Tests converting and merging image layers, by comparing mounts with `umoci unpack`.
#include "builder/oci/importer.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "base/mount.h"
#include "base/thread_pool.h"
#include "layerstore/format/sha256.h"
#include "tests/builder/test_store.h"
#include "tests/support/test_node.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

using Tars = std::vector<std::string>;

std::string Noise(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

class ImporterTest : public NodeTest {
 protected:
  Image ImageOf(const Tars& tars) {
    Image image{.architecture = std::string(HostArchitecture())};
    for (const std::string& tar : tars) {
      image.layers.push_back({Sha256(tar), [this, tar](const std::function<void()>&) -> ByteStream {
                                ++opened_;
                                return [tar, given = false]() mutable {
                                  return std::exchange(given, true) ? "" : std::string_view(tar);
                                };
                              }});
    }
    return image;
  }

  ImportResult Import(const std::string& name, const Tars& tars) {
    return importer_.Import(ImageOf(tars), {.tag = LayerRef::Parse(name)});
  }

  TreeSnapshot Mounted(const std::string& environment) {
    node_.MustRun({"mount.dsec", environment, node_.scratch(), "-o", "ro"});
    const Mount mount(node_.scratch());
    return SnapshotTree(node_.scratch());
  }

  // Returns nothing if umoci refuses the layers.
  std::optional<TreeSnapshot> Unpacked(const Tars& tars) {
    const TemporaryDirectory work;
    const std::string layout = work.path() / "layout";
    node_.MustRun({"umoci", "init", "--layout", layout});
    node_.MustRun({"umoci", "new", "--image", layout + ":t"});
    for (const std::string& tar : tars) {
      WriteFile(work.path() / "layer", tar);
      node_.MustRun({"umoci", "raw", "add-layer", "--image", layout + ":t", work.path() / "layer"});
    }
    const Path tree = work.path() / "tree";
    if (node_.Run({"umoci", "raw", "unpack", "--image", layout + ":t", tree}).status != 0)
      return {};
    return SnapshotTree(tree);
  }

  // A directory that no entry gave a time has umoci's clock, and overlayfs counts no directory's
  // links.
  std::string DifferenceFromUmoci(TreeSnapshot unpacked, const std::string& environment) {
    TreeSnapshot mounted = Mounted(environment);
    for (auto& [path, properties] : unpacked) {
      if (!mounted.contains(path) || !S_ISDIR(std::stoul(properties["mode"], nullptr, 8))) continue;
      mounted[path]["links"] = properties["links"];
      if (std::stoll(properties["time"]) >= started_ - 1)
        mounted[path]["time"] = properties["time"];
    }
    return Difference(unpacked, mounted);
  }

  const int64_t started_ = UnixSeconds();
  TestStore store_{node_.store()};
  Importer importer_{OpenStore(node_.store())};
  std::atomic<int> opened_ = 0;
};

TEST_F(ImporterTest, AVolumeThatNoLayerHasIsMade) {
  Image image = ImageOf({Tar({TarDirectory("run", 0711), TarSymlink("var/run", "/run"),
                              TarDirectory("own", 0700), TarFile("file")})});
  const ImportOptions options{.tag = LayerRef::Parse("env/a:1")};
  const Digest as_format_1_had_it = importer_.Import(image, options).digest;
  image.volumes = {"/data/db", "/var/run/app/", "own", "/file", "/file/below", "/"};
  image.configuration = "{}";
  EXPECT_NE(importer_.Import(image, options).digest, as_format_1_had_it);
  EXPECT_EQ(store_.Show("env/a:1"),
            "data/ data/db/ file= own/700 run/711 run/app/ var/ var/run->/run");
  image.configuration = R"({"author":"another"})";
  EXPECT_THROW(importer_.Import(image, options), Error);
}

// Few names, so that entries collide. Most layers are well formed, as a builder would write them,
// and the rest leave out directories and so write through links.
std::string RandomLayer(std::mt19937& random, bool large, std::vector<std::string>& files) {
  const auto pick = [&](size_t count) { return static_cast<unsigned>(random() % count); };
  const auto path_in = [&](const std::string& parent, const char* names) {
    return parent + names[pick(3)];
  };
  const bool lists_directories = pick(3) > 0;
  std::vector<TarEntry> entries;
  const auto add = [&](TarEntry entry) {
    entry.pax = {{"mtime", fmt::format("{}.5", 1000 + pick(1000))},
                 {"uid", std::to_string(pick(3))}};
    if (entry.type == TarEntry::kFile && pick(3) == 0)
      entry.pax["SCHILY.xattr.user.n"] = std::to_string(pick(9));
    entries.push_back(std::move(entry));
  };
  if (large) add(TarFile("large", std::string(9 * kMiB, static_cast<char>('a' + pick(26)))));
  std::set<std::string> touched;
  for (int step = 0; step < 6; ++step) {
    std::string parent;
    for (size_t depth = pick(3); depth > 0; --depth) {
      parent = path_in(parent, "abc") + "/";
      if (lists_directories && touched.insert(parent).second)
        add(TarDirectory(parent, 0700 + pick(64)));
    }
    const std::string file = path_in(parent, "xyz");
    const std::string directory = path_in(parent, "abc");
    const size_t kind = pick(10);
    if (kind < 4) {
      add(TarFile(files.emplace_back(file), Noise(pick(100), static_cast<unsigned>(random()))));
    } else if (kind < 7 && !files.empty()) {
      const std::string target = files[pick(files.size())];
      if (target != file) add(TarHardLink(files.emplace_back(file), target));
    } else if (kind == 7 && !touched.contains(directory + "/")) {
      add(TarSymlink(directory, path_in("/", "abc")));
    } else if (step == 0) {
      // First in the layer, as builders write them: umoci's result depends on what came before.
      add(TarFile(parent +
                  (parent.empty() || pick(2) == 0 ? path_in(".wh.", "abx") : ".wh..wh..opq")));
    }
  }
  return Tar(entries);
}

TEST_F(ImporterTest, RandomStacksEqualWhatUmociUnpacks) {
  SKIP_UNLESS_PROGRAM("umoci");
  int compared = 0;
  for (unsigned seed = 0; compared < 30; ++seed) {
    ASSERT_LT(seed, 300U) << "umoci refuses nearly every stack";
    std::mt19937 random(seed);
    std::vector<std::string> files;
    Tars tars;
    for (unsigned i = 0; i < 2 + seed % 4; ++i)
      tars.push_back(RandomLayer(random, random() % 8 == 0, files));
    const std::optional<TreeSnapshot> unpacked = Unpacked(tars);
    if (!unpacked) continue;
    ++compared;
    const std::string name = fmt::format("env/random:{}", seed);
    SCOPED_TRACE(name);
    Import(name, tars);
    ASSERT_EQ(DifferenceFromUmoci(*unpacked, name), "");
  }
}

TEST_F(ImporterTest, LinksAndWhiteoutsAcrossLayersEqualWhatUmociUnpacks) {
  SKIP_UNLESS_PROGRAM("umoci");
  const std::string base =
      Tar({TarDirectory("./"), TarDirectory("d"), TarFile("d/old", "old"), TarFile("a", "A"),
           TarHardLink("d/a2", "a"), TarDirectory("tmp", 01777), TarSymlink("lib", "d")});
  const std::vector<Tars> uppers = {
      {Tar({TarHardLink("b", "a")})},
      {Tar({TarHardLink("b", "a"), TarFile(".wh.a")})},
      {Tar({TarFile(".wh.a")})},
      {Tar({TarFile("a", "replaced")})},
      {Tar({TarFile("d/.wh..wh..opq"), TarFile("d/new")}), Tar({TarFile("tmp/x")})},
      {Tar({TarFile("d/new"), TarFile("d/.wh..wh..opq")}), Tar({TarFile("d/newer")})},
      {Tar({TarFile(".wh.d")}), Tar({TarDirectory("d", 0700)}), Tar({TarFile("d/new")})},
      {Tar({TarFile("d", "now a file")}), Tar({TarDirectory("d")})},
      {Tar({TarFile("lib/through"), TarFile("lib/.wh.old"), TarFile("missing/.wh.x")})},
      {Tar({TarDirectory("lib"), TarFile("lib/instead")})},
      {Tar({TarFile("x")}), Tar({TarFile(".wh..wh..opq"), TarDirectory("./"), TarFile("only")})},
  };
  for (size_t i = 0; i < uppers.size(); ++i) {
    Tars tars = uppers[i];
    tars.insert(tars.begin(), base);
    const std::string name = fmt::format("env/case:{}", i);
    Import(name, tars);
    EXPECT_EQ(DifferenceFromUmoci(Unpacked(tars).value(), name), "") << name;
  }
}

TEST_F(ImporterTest, ALayerIsConvertedOnceUnlessItsBaseChangesIt) {
  const std::string one = Tar({TarFile("a", "1"), TarDirectory("usr"), TarSymlink("lib", "usr")});
  const std::string two = Tar({TarFile("a", "2"), TarDirectory("lib")});
  const std::string plain = Tar({TarDirectory("opt"), TarFile("opt/f", "f")});
  const std::string link = Tar({TarHardLink("b", "a")});
  const std::string through = Tar({TarFile("lib/g", "g")});

  EXPECT_EQ(Import("env/i:1", {one, plain, link, through}).converted, 4U);
  EXPECT_EQ(store_.Show("env/i:1"), "a=1 b=1 lib->usr opt/ opt/f=f usr/ usr/g=g");
  EXPECT_EQ(Import("env/i:2", {two, plain, link, through}).converted, 3U);
  EXPECT_EQ(store_.Show("env/i:2"), "a=2 b=2 lib/ lib/g=g opt/ opt/f=f");

  const uint64_t packed = store_.PackBytes();
  opened_ = 0;
  Import("env/other:1", {one, through, link, plain});
  Import("env/other:2", {two, link, through});
  EXPECT_EQ(opened_, 0);
  EXPECT_EQ(store_.PackBytes(), packed);
  EXPECT_EQ(store_.Show("env/other:1"), store_.Show("env/i:1"));
}

TEST_F(ImporterTest, ImagesImportedAtOnceOpenTheirBaseOnce) {
  const std::string base = Tar({TarFile("base", Noise(kMiB, 1))});
  ParallelFor(8, 8, [&](size_t i) {
    Import(fmt::format("env/task:{}", i), {base, Tar({TarFile("task", std::to_string(i))})});
  });
  EXPECT_EQ(opened_, 9);
}

TEST_F(ImporterTest, SmallLayersMergeAndLargeOnesStayShared) {
  const std::string large = Tar({TarFile("large", Noise(9 * kMiB, 2))});
  Tars tars;
  for (int i = 0; i < 127; ++i) {
    tars.push_back(i == 60 ? large
                           : Tar({TarFile(fmt::format("f{}", i), "x"),
                                  TarFile(fmt::format(".wh.f{}", i - 2))}));
  }
  EXPECT_EQ(Import("env/tall:1", tars).layers, 4U);
  EXPECT_EQ(Mounted("env/tall:1").size(), 5U);  // The root, large, f58, f125 and f126.
  Import("env/short:1", {tars[1], large});
  EXPECT_EQ(store_.Load("env/tall:1").layer(2).digest(),
            store_.Load("env/short:1").layer(1).digest());
  EXPECT_LT(store_.PackBytes(), 10 * kMiB);
}

TEST_F(ImporterTest, AnImageOf127LargeLayersMounts) {
  const std::string filler(8 * kMiB, 'x');
  Image image = ImageOf({});
  for (int i = 0; i < 127; ++i) {
    // Each layer is generated when it is opened, so that they are not all in memory.
    const auto make = [&filler, i] {
      return Tar({TarFile("filler", filler), TarFile(fmt::format("f{}", i))});
    };
    image.layers.push_back({Sha256(make()), [this, make](const std::function<void()>& tick) {
                              return ImageOf({make()}).layers[0].open(tick);
                            }});
  }
  EXPECT_EQ(importer_.Import(image, {.tag = LayerRef::Parse("env/tall:1")}).layers, 127U);
  EXPECT_EQ(Mounted("env/tall:1").size(), 129U);
}

TEST_F(ImporterTest, EmptyLayersAndImagesImport) {
  EXPECT_EQ(Import("env/e:1", {Tar({}), "", Tar({TarFile("f", "1")}), Tar({})}).layers, 1U);
  EXPECT_EQ(store_.Show("env/e:1"), "f=1");
  Import("env/e:2", {});
  EXPECT_EQ(Mounted("env/e:2").size(), 1U);
}

TEST_F(ImporterTest, ALayerThatLiesAboutItsDigestPoisonsNothing) {
  const std::string honest = Tar({TarFile("f", "honest")});
  Image liar = ImageOf({Tar({TarFile("f", "forged")})});
  liar.layers[0].diff_id = Sha256(honest);
  EXPECT_THROW(importer_.Import(liar, {.tag = LayerRef::Parse("env/liar:1")}), Error);
  EXPECT_EQ(store_.PackBytes(), 0U);
  EXPECT_NE(node_.Run({"mkdsec-layer", "inspect", "env/liar:1"}).status, 0);
  Import("env/honest:1", {honest});
  EXPECT_EQ(store_.Show("env/honest:1"), "f=honest");
}

TEST_F(ImporterTest, AConvertedLayerThatHasGoneIsConvertedAgain) {
  const Tars tars = {Tar({TarFile("f", "1")})};
  Import("env/i:1", tars);
  RemoveTree(store_.path() / "packs");
  EXPECT_EQ(Import("env/i:1", tars).converted, 1U);
  EXPECT_EQ(store_.Show("env/i:1"), "f=1");
}

}  // namespace
}  // namespace dsec

// Tests the layers that each kind of source becomes, and what a build leaves in the store.
#include <unistd.h>

#include <algorithm>

#include "builder/tree/recipe.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/refs.h"
#include "layerstore/records/gc_protocol.h"
#include "tests/builder/test_store.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using Entries = std::vector<TarEntry>;

constexpr const char* kCompressors[] = {"gzip", "zstd", "xz", "bzip2"};

TarEntry With(TarEntry entry, const std::string& key, const std::string& value) {
  entry.pax[key] = value;
  return entry;
}

// Exercises every parameter of the builder's recipe.
Entries Sample() {
  Entries entries = {
      TarDirectory("tmp", 01777),
      With(TarFile("bin/text", RandomText(1, 700'000)), "mtime", "1700000000.123456789"),
      With(TarFile("bin/noise", RandomBytes(2, 90'000)), "uid", "3000000000"),
      With(TarFile("empty"), "SCHILY.xattr.user.a", "b"),
      TarFile("holes", "x" + std::string(300'000, '\0') + "y" + std::string(70'000, '\0')),
      TarSymlink("link", "bin/text"),
      With({"null", TarEntry::kCharacterDevice}, "SCHILY.devmajor", "1"),
      TarFile("d/.wh.gone"),
      TarFile("e/.wh..wh..opq")};
  for (int i = 0; i < 1100; ++i) entries.push_back(TarFile(fmt::format("many/{}", i), "z"));
  return entries;
}

TEST(Identity, DigestsAreThoseOfRecipe1) {
  const TestStore store;
  ASSERT_EQ(recipe::kVersion, 1);
  EXPECT_EQ(store.Build("base/empty", Tar({})).Hex(),
            "4f4676f0a8251c68b740357a9d64872b926bec6125cf1f3a8dfce5bc53543ca3");
  Entries entries = Sample();
  entries.push_back(TarHardLink("hard", "bin/noise"));
  EXPECT_EQ(store.Build("base/sample", Tar(entries)).Hex(),
            "c206ccd7999a640a02fab52e3beda7e2e1af61b79ba044a1f73bef7c273cb196");
}

TEST(Identity, IgnoresOrderAndCompression) {
  const TestStore store;
  Entries entries = Sample();
  const std::string tar = Tar(entries);
  const Digest digest = store.Build("base/a", tar);
  std::ranges::reverse(entries);
  EXPECT_EQ(TestStore().Build("toolkit/b", Tar(entries)), digest);
  for (const char* program : kCompressors) {
    const auto compress = [&](const std::string& bytes) { return Filter({program, "-1"}, bytes); };
    EXPECT_EQ(store.Build("base/a", compress(tar)), digest) << program;
    const std::string members = compress(tar.substr(0, 300)) + compress(tar.substr(300));
    EXPECT_EQ(store.Build("base/a", members), digest) << program;
  }
}

TEST(Identity, IgnoresHowZerosAreKept) {
  const TestStore store;
  const TemporaryDirectory source;
  const Path file = source.path() / "f";
  const std::string data = RandomBytes(1, 100'000);
  const auto digest_of = [&](const std::vector<std::string>& more) {
    std::vector<std::string> command = {"tar", "-cC", source.path(), "--mtime=@0", "f"};
    command.insert(command.end(), more.begin(), more.end());
    return store.Build("base/a", Filter(command));
  };
  WriteFile(file, std::string(500'000, '\0') + data + std::string(400'000, '\0'));
  const auto time = std::filesystem::last_write_time(file);
  const Digest of_directory = store.BuildFrom("base/a", source.path());
  const Digest of_tar = digest_of({});

  WriteFile(file, "");
  std::filesystem::resize_file(file, 500'000);
  WriteAll(Open(file, O_WRONLY | O_APPEND).get(), data, "f");
  std::filesystem::resize_file(file, 1'000'000);
  std::filesystem::last_write_time(file, time);
  EXPECT_EQ(store.BuildFrom("base/a", source.path()), of_directory);
  EXPECT_EQ(digest_of({"--sparse"}), of_tar);
  EXPECT_EQ(digest_of({"--sparse", "--format=pax"}), of_tar);
  EXPECT_EQ(store.Load("base/a").layer(0).manifest().unpacked_bytes, 3 * recipe::kHoleSize);
}

TEST(Reuse, ANewVersionStoresLittleMoreThanItsChange) {
  const TestStore store;
  std::string bytes = RandomBytes(1, 4 * kMiB);
  store.Build("toolkit/a:1", Tar({TarFile("f", bytes), TarFile("copy", bytes)}));
  const uint64_t first = store.PackBytes();
  EXPECT_LT(first, bytes.size() + 64 * kKiB);
  bytes.insert(1'000'000, "an insertion");
  store.Build("toolkit/a:2", Tar({TarFile("moved", bytes)}));
  EXPECT_LT(store.PackBytes() - first, recipe::kLargestChunk);
  EXPECT_TRUE(store.Show("toolkit/a:2") == "moved=" + bytes);
}

TEST(Reuse, AnotherNameForALayerStoresNoPack) {
  const TestStore store;
  store.Build("base/a", Tar({TarFile("f", "x")}));
  const uint64_t first = store.PackBytes();
  store.Build("base/b", Tar({TarFile("f", "x")}));
  EXPECT_EQ(store.PackBytes(), first);
}

TEST(Reuse, BuildingAgainMendsALayer) {
  const TestStore store;
  const std::string tar = Tar({TarFile("f", "bytes")});
  const Digest digest = store.Build("base/a:1", tar);
  for (const auto key : {keys::Manifest, keys::Metadata, keys::ChunkList, keys::Locations}) {
    store.objects().Put(key(digest), "damage");
    EXPECT_FAILS(kDamaged, "base/a:1", store.Show("base/a:1"));
    store.Build("base/a:1", tar);
    EXPECT_EQ(store.Show("base/a:1"), "f=bytes");
  }
  for (const std::string& pack : store.objects().List("packs/", SIZE_MAX)) {
    store.objects().Put(pack, std::string(100, 'x'));
  }
  EXPECT_FAILS(kDamaged, "chunk", store.Show("base/a:1"));
  store.Build("base/a:1", tar, {.fresh = true});
  EXPECT_EQ(store.Show("base/a:1"), "f=bytes");
}

TEST(Names, OnlyLatestMovesWithoutForce) {
  const TestStore store;
  const std::string second = Tar({TarFile("f", "2")});
  const Digest first = store.Build("base/a:1", Tar({TarFile("f", "1")}));
  const uint64_t packs = store.PackBytes();
  EXPECT_FAILS(kConflict, "--force", store.Build("base/a:1", second));
  EXPECT_EQ(store.Show("base/a:1"), "f=1");
  EXPECT_EQ(store.PackBytes(), packs);
  EXPECT_THAT(store.objects().List(keys::kTombstones, 9), testing::IsEmpty());

  const Digest moved = store.Build("base/a:1", second, {.force = true});
  EXPECT_EQ(store.Show("base/a:1"), "f=2");
  const auto tombstone = DecodeSealed<Tombstone>(
      store.objects().Get(store.objects().List(keys::kTombstones, 9).at(0)));
  EXPECT_EQ(tombstone.name.ToString(), "base/a:1@" + first.ToString());
  EXPECT_EQ(tombstone.successor, moved);

  store.Build("base/a", Tar({}));
  store.Build("base/a:latest", second);
  EXPECT_EQ(store.Show("base/a"), "f=2");
  EXPECT_EQ(store.objects().List(keys::kTombstones, 9).size(), 2);
}

TEST(Garbage, NoNewLayerLeadsToACondemnedPack) {
  const TestStore store;
  const auto packs_of = [&](const char* name) {
    return store.Load(name).layer(0).locations().packs;
  };
  const auto condemn = [&](const char* name) {
    store.objects().Put("condemned/x", EncodeSealed(CondemnedList{.packs = packs_of(name)}));
  };
  store.Build("base/a:1", Tar({TarFile("1", "x")}));
  condemn("base/a:1");
  store.Build("base/a:2", Tar({TarFile("2", "x")}));
  EXPECT_NE(packs_of("base/a:2"), packs_of("base/a:1"));

  const BuildOptions meanwhile{.on_progress = [&](const BuildProgress&) { condemn("base/a:2"); }};
  const std::string tar = Tar({TarFile("3", "x")});
  store.Build("base/a:3", tar, meanwhile);
  EXPECT_EQ(store.Show("base/a:3"), "3=x");
  EXPECT_NE(packs_of("base/a:3"), packs_of("base/a:2"));

  store.objects().Put("condemned/x", "damage");
  EXPECT_FAILS(kDamaged, "condemned/x", store.Build("base/a:4", tar));
}

TEST(Entries, ActAsIfUnpackedInOrder) {
  const std::pair<Entries, const char*> cases[] = {
      {{TarFile("a", "1"), TarHardLink("a", "a")}, "a=1"},
      {{TarFile("a", "1"), TarHardLink("b", "./a"), TarFile("a", "2")}, "a=2 b=1"},
      {{TarDirectory("/", 0700), TarFile("/etc/x", "1")}, "/700 etc/ etc/x=1"},
      {{TarDirectory("./", 0711), TarFile("a//./b", "1")}, "/711 a/ a/b=1"},
      {{TarFile("bin/app", "1"), TarHardLink("x/y/app", "bin/app")},
       "bin/ bin/app=1 x/ x/y/ x/y/app=1"},
      {{TarFile("d/f"), TarDirectory("d", 0700)}, "d/700 d/f="},
      {{TarFile("d/f"), TarFile("d", "1")}, "d=1"},
      {{TarFile("d"), TarDirectory("d"), TarFile("d/f")}, "d/ d/f="},
      {{TarSymlink("l", "/../d"), TarFile("l/f")}, "d/ d/f= l->/../d"},
      {{TarSymlink("l", "t"), TarFile("l", "1")}, "l=1"},
      {{TarFile("BZh9", "1")}, "BZh9=1"}};
  const TestStore store;
  for (const auto& [entries, shown] : cases) {
    store.Build("base/a", Tar(entries));
    EXPECT_EQ(store.Show("base/a"), shown);
  }
}

TEST(Entries, ThatCannotBeKeptAreRefusedByName) {
  const std::pair<Entries, const char*> cases[] = {
      {{TarFile("a/../../x")}, "'a/../../x': the path climbs out"},
      {{TarHardLink("b", "a")}, "no earlier entry"},
      {{TarDirectory("a"), TarHardLink("b", "a")}, "to the directory"},
      {{TarFile("a"), TarFile("a/b")}, "is not a directory"},
      {{TarSymlink("a", "a"), TarFile("a/b")}, "loop"},
      {{TarFile(".")}, "root must be"},
      {{TarFile(std::string(256, 'n'))}, "limit of 255"},
      {{TarSymlink("a", std::string(4096, 't'))}, "1 to 4095"},
      {{{"a", TarEntry::kCharacterDevice}}, "0:0"},
      {{TarFile(".wh..")}, "names no entry"},
      {{With(TarFile("a"), "uid", "4294967296")}, "no user"},
      {{With(TarFile("a"), "SCHILY.acl.access", "user::rw-,user:al:r--,mask::r--")}, "'al'"},
      {{With(TarFile("a"), "SCHILY.xattr.user.a", std::string(65536, 'v'))}, "passes a limit"}};
  const TestStore store;
  for (const auto& bad : cases) {
    EXPECT_FAILS(kContent, bad.second, store.Build("base/a", Tar(bad.first)));
  }
  EXPECT_THAT(store.objects().List("", 9), testing::ElementsAre(keys::kMarker));
}

TEST(Layers, MergeByTheRules) {
  const TestStore store;
  store.Build("base/a", Tar({TarDirectory("/", 0750), TarDirectory("d", 01777), TarFile("d/old")}));
  const std::pair<Entries, const char*> cases[] = {
      {{TarFile("d/new")}, "/750 d/1777 d/new= d/old="},
      {{TarDirectory("d", 0700)}, "/750 d/700 d/old="},
      {{TarFile("d/.wh..wh..opq"), TarFile("d/new")}, "/750 d/1777 d/new="},
      {{TarFile("d/new"), TarFile("d/.wh..wh..opq")}, "/750 d/1777 d/new="},
      {{TarFile("d/.wh.old")}, "/750 d/1777"},
      {{TarFile(".wh.d"), TarFile("d/new")}, "/750 d/ d/new="},
      {{TarFile("d/new"), TarFile(".wh.d")}, "/750 d/ d/new="},
      {{TarFile("d", "1")}, "/750 d=1"},
      {{TarFile(".wh..wh..opq"), TarFile("new")}, "/750 new="},
      {{With(TarDirectory("d"), "SCHILY.xattr.trusted.overlay.opaque", "y")}, "/750 d/ d/old="}};
  for (const auto& [entries, shown] : cases) {
    store.Build("toolkit/b", Tar(entries));
    EXPECT_EQ(store.Show("base/a,toolkit/b"), shown);
  }
}

TEST(Layers, APrefixPlacesTheSourceAndChangesNoDirectoryBelow) {
  const TestStore store;
  store.Build("base/a", Tar({TarDirectory("tmp", 01777)}));
  const std::string tar = Tar({TarDirectory(".", 0700), TarFile("a", "1"), TarHardLink("b", "a")});
  store.Build("toolkit/b", tar, {.prefix = "/tmp/"});
  EXPECT_EQ(store.Show("base/a,toolkit/b"), "tmp/1777 tmp/a=1 tmp/b=1");
  store.Build("toolkit/b", tar, {.prefix = "tmp/x"});
  EXPECT_EQ(store.Show("base/a,toolkit/b"), "tmp/1777 tmp/x/700 tmp/x/a=1 tmp/x/b=1");
  EXPECT_FAILS(kUsage, "prefix", store.Build("toolkit/b", tar, {.prefix = "../x"}));
}

TEST(Layers, AToolkitMayNotHideALinkToADirectory) {
  const TestStore store;
  store.Build("base/a:1", Tar({TarSymlink("bin", "usr/bin"), TarFile("usr/bin/sh")}));
  const std::string tar = Tar({TarDirectory("bin", 0700), TarFile("bin/tool")});
  store.Build("toolkit/b", tar);
  EXPECT_FAILS(kConflict,
               "hide the link /bin -> usr/bin in base/a:1; rebuild it with --on base/a:1",
               store.Show("base/a:1,toolkit/b"));
  store.Build("toolkit/b", tar, {.on = ParseEnvironment("base/a:1")});
  EXPECT_EQ(store.Show("base/a:1,toolkit/b"),
            "bin->usr/bin usr/ usr/bin/ usr/bin/sh= usr/bin/tool=");
}

TEST(Layers, ASnapshotStandsOnlyWhereItWasMade) {
  const TestStore store;
  store.Build("base/a", Tar({TarFile("a")}));
  store.Build("base/b", Tar({TarFile("b")}));
  store.Build("snapshot/s", Tar({TarFile("s")}), {.on = ParseEnvironment("base/a")});
  EXPECT_EQ(store.Show("base/a,snapshot/s,base/b"), "a= b= s=");
  for (const char* wrong : {"snapshot/s", "base/b,snapshot/s", "base/a,base/b,snapshot/s"}) {
    EXPECT_FAILS(kConflict, "made on other layers", store.Show(wrong));
  }
}

TEST(Damage, ATarMayEndOnlyBetweenEntries) {
  const TestStore store;
  const std::string first = EncodeTarEntry(TarFile("a", "1"));
  const std::string both =
      first + EncodeTarEntry(TarFile(std::string(150, 'b'), RandomText(1, 900)));
  for (size_t size = 0; size <= both.size(); size += 128) {
    const bool built = BestEffort([&] { store.Build("base/a", both.substr(0, size)); });
    EXPECT_EQ(built, size == first.size() || size == both.size()) << size;
  }
  EXPECT_FAILS(kDamaged, "after the tar's end",
               store.Build("base/a", first + std::string(1024, '\0') + both));
  EXPECT_FAILS(kDamaged, "damaged", store.Build("base/a", first + std::string(512, 'x') + both));
}

TEST(Damage, StrayBytesAfterTheEndAreNoEntriesButASecondArchiveIs) {
  const TestStore store;
  const std::string tar = Tar({TarFile("a", RandomText(1, 300'000))});
  const std::string second = Tar({TarFile("b")});
  const Digest right = store.Build("base/a", tar);
  for (const std::string& stray : {std::string("\n"), RandomBytes(2, 700), RandomText(3, kMiB)}) {
    EXPECT_EQ(store.Build("base/a", tar + stray), right);
    EXPECT_EQ(
        store.Build("base/a", Filter({"gzip"}, (tar + std::string(9000, '\0')).append(stray))),
        right);
    EXPECT_FAILS(kDamaged, "after the tar's end",
                 store.Build("base/a", fmt::format("{}{}{}", tar, stray, second)));
  }
  for (const char* program : kCompressors) {
    EXPECT_FAILS(kDamaged, "after the tar's end",
                 store.Build("base/a", tar + Filter({program}, second)));
  }
  // The last header has been wiped.
  const std::string entries = tar.substr(0, tar.size() - 1024);
  EXPECT_FAILS(kDamaged, "after the tar's end",
               store.Build("base/a", entries + std::string(512, '\0') + RandomText(4, 2048)));
}

// Maven's old writer ends a tar with one block of zeros and then stale bytes from its buffer.
TEST(Damage, TheRestOfALastRecordMayRepeatTheOneBefore) {
  const TestStore store;
  std::string tar;
  for (int i = 0; i < 12; ++i) tar += EncodeTarEntry(TarFile(std::to_string(i), "text"));
  const Digest right = store.Build("base/a", tar);
  tar.append(512, '\0');
  tar += tar.substr(tar.size() - 10240, 10240 - tar.size() % 10240);
  EXPECT_EQ(store.Build("base/a", tar), right);
}

TEST(Compression, EachThatLibarchiveWritesIsRead) {
  const TestStore store;
  const TemporaryDirectory directory;
  const std::string plain = directory.path() / "plain";
  WriteFile(plain, Tar({TarFile("file", RandomText(1, 5000))}));
  const Digest right = store.BuildFrom("base/a", plain);
  for (const char* flag :
       {"--format=v7", "--lz4", "--lzip", "--lzma", "--compress", "--uuencode", "--b64encode"}) {
    const Path packed = directory.path() / "packed";
    Filter({"bsdtar", "-c", flag, "-f", packed, "@" + plain});
    EXPECT_EQ(store.BuildFrom("base/a", packed), right) << flag;
  }
}

// Two streams that meet between entries, so that losing the second would leave a valid tar.
TEST(Damage, NoFlippedBitOrCutInACompressedTarChangesTheLayer) {
  const TestStore store;
  const std::string first = EncodeTarEntry(TarFile("a", RandomText(1, 100)));
  const std::string second = Tar({TarFile("b", "2")});
  const Digest right = store.Build("base/a", first + second);
  for (const char* program : kCompressors) {
    const std::string start = Filter({program, "-1"}, first);
    const std::string whole = start + Filter({program, "-1"}, second);
    for (size_t at = start.size() % 3; at < whole.size(); at += 3) {
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
      Digest digest = right;  // Some bits, such as gzip's time, do not affect the content.
      BestEffort([&] { digest = store.Build("base/a", flipped); });
      EXPECT_EQ(digest, right) << program << ", flipped at " << at;
      if (at == start.size()) continue;
      EXPECT_FAILS(kDamaged, "", store.Build("base/a", whole.substr(0, at))) << program << at;
    }
  }
}

TEST(Damage, AFileThatChangesWhileItIsReadFailsTheBuild) {
  const TestStore store;
  const TemporaryDirectory source;
  WriteFile(source.path() / "f", RandomBytes(1, kMiB));
  const auto shrink = [&](const BuildProgress& so_far) {
    if (so_far.read_bytes > 0) WriteFile(source.path() / "f", "");
  };
  EXPECT_FAILS(kFailed, "'f': it changed",
               store.BuildFrom("base/a", source.path(), {.on_progress = shrink}));
}

TEST(Damage, TheReaderStaysInsideAnyMetadata) {
  const TestStore store;
  const Digest digest = store.Build(
      "base/a", Tar({With(TarFile("d/f", "1"), "SCHILY.xattr.user.a", "b"), TarSymlink("l", "d")}));
  const std::string image =
      Filter({"zstd", "-d"}, store.objects().Get(keys::Metadata(digest)).substr(kHeaderSize));
  int refused = 0;
  for (size_t at = erofs::kSuperblockOffset; at < 2 * erofs::kSuperblockOffset; ++at) {
    for (const int change : {1, 0x80, 0xFF}) {
      std::string damaged = image;
      damaged[at] = static_cast<char>(damaged[at] ^ change);
      try {
        const ErofsReader reader(damaged);
        reader.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
          if (reader.AttributesOf(entry.inode).IsSymlink()) reader.TargetOf(entry.inode);
          reader.ExtentsOf(entry.inode);
          reader.FindPath(path);
        });
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::kDamaged);
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace dsec

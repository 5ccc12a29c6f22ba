// Tests names, keys and stored objects. The bytes pinned here must not change; see docs/format.md.
#include <set>

#include "base/text.h"
#include "layerstore/core/environment.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/index_log.h"
#include "layerstore/read/refs.h"
#include "layerstore/records/gc_protocol.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

using namespace std::literals;

Digest Filled(char byte) { return Digest(std::string(Digest::kSize, byte).data()); }
LayerRef Pinned(const char* name, char byte) {
  return LayerRef::Parse(name).PinnedTo(Filled(byte));
}

TEST(LayerNames, TakeEveryOciNameAndNothingUnsafe) {
  const std::string digest = Filled(1).ToString();
  for (const std::string& good :
       {"base/swebench/sweb.eval.x86_64.sympy_1776_sympy-22714:latest"s, "env/a__b--c:_V.1-x"s,
        "toolkit/a@" + digest, "snapshot/a:1@" + digest, digest,
        fmt::format("workspace/{:a<255}:{:1<128}", "", "")}) {
    EXPECT_EQ(LayerRef::Parse(good).ToString(), good);
  }
  EXPECT_EQ(LayerRef::Parse("base/a").ToString(), "base/a:latest");
  for (const std::string& bad :
       {""s, "debian:12"s, "base"s, "base/"s, "base/A"s, "base/../a"s, "base/a//b"s, "base/a/_v"s,
        "base/a:"s, "base/a:.."s, "base/a:1/2"s, "base/a b"s, "base/a\0"s, "base/a@sha256:12"s,
        fmt::format("base/{:a<256}", ""), fmt::format("base/a:{:1<129}", "")}) {
    EXPECT_FAILS(kUsage, "", LayerRef::Parse(bad)) << bad;
  }
  EXPECT_FAILS(kUsage, "digest cannot be chosen", LayerRef::ParseTag("base/a@" + digest));
  EXPECT_FAILS(kUsage, "valid name", ParseEnvironment("base/a,,base/b"));
}

TEST(Keys, NeverCollideEvenAsFileAndDirectory) {
  std::set<std::string> all;
  for (const char* name : {"base/a:b", "base/a/b:c", "base/a:_v", "base/a/v:b", "base/a/b/c"}) {
    const LayerRef tag = LayerRef::Parse(name);
    EXPECT_TRUE(all.insert(keys::Ref(tag)).second);
    EXPECT_EQ(keys::TagOfRef(keys::Ref(tag)), tag);
    all.insert({keys::Newest(tag), keys::ProfileOfName(tag)});
  }
  for (const std::string& file : all) {
    for (const std::string& other : all) EXPECT_FALSE(other.starts_with(file + "/")) << other;
  }
  EXPECT_EQ(keys::Ref(LayerRef::Parse("base/a/b:1")), "refs/base/a/b/_v/1");
  EXPECT_EQ(keys::Pack({0xAB, 1}), "packs/00/00000000000000ab0000000000000001");
  EXPECT_EQ(keys::Manifest(Filled(1)), "manifests/01/" + Filled(1).Hex());
  EXPECT_EQ(keys::Locations(Filled(1)), "layers/01/" + Filled(1).Hex() + ".locations");
}

TEST(Codec, AValueHasOneSpelling) {
  EXPECT_EQ(ToHex(EncodeFields(std::vector<uint64_t>{0, 300, UINT64_MAX})),
            "0300ac02ffffffffffffffffff01");
  for (const char* bad : {"", "80", "8000", "0100", "8080808010", "ffffffffffffffffff02"}) {
    EXPECT_FAILS(kDamaged, "malformed", DecodeFields<uint32_t>(*FromHex(bad), "x")) << bad;
  }
  using Map = std::map<int, int>;
  EXPECT_FAILS(kDamaged, "malformed", DecodeFields<Map>("\2\2\0\1\0"sv, "x"));
  EXPECT_FAILS(kDamaged, "malformed", DecodeFields<std::vector<int>>("\xFF\xFF\xFF\x7F", "x"));
}

struct Object {
  std::string bytes;
  std::string payload;  // In hexadecimal.
  bool sealed;
  std::function<std::string(std::string_view)> recode;
};

template <typename T>
Object Sealed(const T& value, const std::string& payload) {
  return {EncodeSealed(value), payload, true,
          [](std::string_view bytes) { return EncodeSealed(DecodeSealed<T>(bytes)); }};
}

template <typename T>
Object OwnCodec(const T& value, const std::string& payload, bool sealed) {
  return {value.Encode(), payload, sealed,
          [](std::string_view bytes) { return T::Decode(bytes).Encode(); }};
}

std::map<std::string, Object> ObjectsByTag() {
  const LayerRef name = Pinned("base/a:1", 1);
  const std::string name_hex = "50" + ToHex(name.ToString());
  const std::string one = Filled(1).Hex();
  const ProcessDefaults defaults{{{"K", "V"}}, {"/p"}, "/d", std::nullopt, {{"e"}}, std::nullopt};
  const Manifest manifest{1, Filled(1), 2, 9, 3, 4, 5, {{6, Filled(1)}}, true, {7}, {Filled(1)}};
  return {
      {"rf", Sealed(Ref{name, 5, std::nullopt, 6}, name_hex + "050600")},
      {"vd", Sealed(PackVerdict{{{1, 2}}}, "010102")},
      {"ix", Sealed(IndexSegment{{{{1, 2}, 3, 4, "abcdefgh"}}}, "0101020304086162636465666768")},
      {"ih", Sealed(IndexHead{5, {{1, 2}}, 3}, "0501010203")},
      {"ts", Sealed(Tombstone{5, name, Filled(1)}, "05" + name_hex + "01" + one)},
      {"cd", Sealed(CondemnedList{5, {{1, 2}}, {Filled(1)}}, "0501010201" + one)},
      {"pi", Sealed(PackIndex{{{Filled(1), 3, 2}}}, "01" + one + "0302")},
      {"lo", OwnCodec(Locations{Filled(1), {{1, 2}}, {{0, 8, 3}, {0, 11, 4}, {0, 8, 3}}},
                      one + "0101020307000808070008", true)},
      {"la", OwnCodec(manifest, fmt::format("01{0}02090304050106{0}01010701{0}", one), false)},
      {"en", OwnCodec(Environment{"x", {name}, defaults},
                      "017801" + name_hex + "01014b015601022f7001022f64000101016500", false)}};
}

TEST(Objects, KeepTheirLayoutAndRoundTrip) {
  for (const auto& [tag, object] : ObjectsByTag()) {
    const std::string payload = *FromHex(object.payload);
    std::string expected = "DSEC" + tag + "\1\0"s;
    if (object.sealed) Append<uint64_t>(expected, payload.size());
    expected += payload;
    if (object.sealed) Append(expected, Checksum(expected));
    EXPECT_EQ(ToHex(object.bytes), ToHex(expected)) << tag;
    EXPECT_EQ(object.recode(object.bytes), object.bytes) << tag;
  }
  EXPECT_EQ(Checksum(""), 0x2D06800538D394C2);  // XXH3's published value.
}

TEST(Objects, OfTheSecondVersionKeepTheirLayout) {
  const LayerRef name = Pinned("base/a:1", 1);
  const std::string name_bytes = "\x50" + name.ToString();
  const Environment imported{"x", {name}, {}, "{}", "p"};
  EXPECT_EQ(imported.Encode(), "DSECen\2\0\1x\1"s + name_bytes + "\0\0\0\0\0\0\2{}\1p"s);
  EXPECT_EQ(Environment::Decode(imported.Encode()).image_configuration, "{}");
  const Manifest committed{.project = "p"};
  EXPECT_EQ(committed.Encode(), "DSECla\2\0"s + Manifest().Encode().substr(kHeaderSize) + "\1p");
  EXPECT_EQ(Manifest::Decode(committed.Encode()).project, "p");
  EXPECT_EQ(EncodeSealed(StoreLease{5, "n", {{name, "u"}}}),
            Seal({"ts", "", 2}, "\5\1n\1" + name_bytes + "\1u"));
}

TEST(Objects, RefuseDamageAndNameANewerVersion) {
  for (const auto& entry : ObjectsByTag()) {
    SCOPED_TRACE(entry.first);
    const Object& object = entry.second;
    for (size_t at = 0; at < object.bytes.size(); ++at) {
      EXPECT_FAILS(kDamaged, "", object.recode(object.bytes.substr(0, at))) << at;
      if (!object.sealed) continue;  // Its digest finds a flipped bit.
      std::string flipped = object.bytes;
      flipped[at] ^= 2;
      EXPECT_FAILS(kDamaged, "checksum", object.recode(flipped)) << at;
    }
    EXPECT_FAILS(kDamaged, "", object.recode(object.bytes + '\0'));
    const ObjectType newer{entry.first, "", 3};
    EXPECT_FAILS(kFailed, "has format version 3, and this release reads up to",
                 object.recode(object.sealed ? Seal(newer, "?") : Header(newer) + "?"));
  }
}

TEST(Chunks, AreStoredRawUnlessZstdIsShorter) {
  for (const std::string& plain : {RandomText(1, 5000), RandomBytes(1, 5000), "x"s}) {
    std::string stored;
    CompressChunk(plain, stored);
    EXPECT_EQ(stored == plain, plain != RandomText(1, 5000));
    std::string out(plain.size(), '\0');
    EXPECT_TRUE(ExpandAndVerifyChunk(stored, Sha256(plain), out));
    EXPECT_EQ(out, plain);
    EXPECT_FALSE(ExpandChunk(stored + "x", out));
    stored[stored.size() / 2] ^= 1;
    EXPECT_FALSE(ExpandAndVerifyChunk(stored, Sha256(plain), out));
  }
}

TEST(Chunks, APageHoldsThemInOrderAndInBounds) {
  const std::vector<Chunk> chunks = {{10, 5, Filled(1)}, {20, 5, Filled(2)}};
  const std::string page = EncodePage(chunks);
  EXPECT_EQ(DecodePage(page, 10, 25), chunks);
  EXPECT_FAILS(kDamaged, "malformed", DecodePage(page, 9, 25));
  EXPECT_FAILS(kDamaged, "malformed", DecodePage(page, 10, 24));
  EXPECT_FAILS(kDamaged, "malformed", DecodePage(page + page, 10, 25));
  EXPECT_EQ(Overlapping(chunks, 15, 20).size(), 0);
  EXPECT_EQ(Overlapping(chunks, 14, 21).size(), 2);
}

TEST(Packs, TheIndexAccountsForEveryByte) {
  PackBuilder builder;
  EXPECT_EQ(builder.Add(Filled(1), 9, "abc"), 8);
  EXPECT_EQ(builder.Add(Filled(2), 1, "d"), 11);
  std::string pack = std::move(builder).Finish();
  EXPECT_TRUE(pack.starts_with("DSECpk\1\0abcdDSECpi"sv));
  EXPECT_EQ(PackIndex::Of(pack).entries,
            (std::vector<PackEntry>{{Filled(1), 9, 3}, {Filled(2), 1, 1}}));
  for (size_t size = 0; size < pack.size(); ++size) {
    EXPECT_FAILS(kDamaged, "", PackIndex::Of(pack.substr(0, size)));
  }
  EXPECT_FAILS(kDamaged, "malformed", PackIndex::Of(pack.erase(9, 1)));
}

TEST(Environments, StackWithLaterDefaultsWinning) {
  const LayerRef a = Pinned("base/a", 1);
  const LayerRef b = Pinned("base/b", 2);
  Environment stacked{"amd64", {a, b}, {{{"A", "1"}, {"B", "1"}}, {"/1"}, "/d", "u"}};
  stacked.Stack({"", {a}, {{{"B", "2"}}, {"/2", "/1"}, "/e"}});
  EXPECT_EQ(stacked.layers, (std::vector{b, a}));
  EXPECT_EQ(stacked.defaults, (ProcessDefaults{{{"A", "1"}, {"B", "2"}}, {"/1", "/2"}, "/e", "u"}));
  EXPECT_FAILS(kConflict, "arm64", stacked.Stack({"arm64"}));
}

}  // namespace
}  // namespace dsec

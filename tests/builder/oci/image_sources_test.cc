// Tests image names, image lists and saved images. These tests open no connection.
#include "base/files.h"
#include "builder/oci/credentials.h"
#include "builder/oci/image_list.h"
#include "builder/oci/threaded_stream.h"
#include "layerstore/format/sha256.h"
#include "tests/support/errors.h"
#include "tests/support/tar_writer.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string DefaultName(const std::string& source, const std::string& found = "") {
  return ImageSource::Parse(source).DefaultName(found).ToString();
}

TEST(ImageNames, FollowDockersRules) {
  const std::string usual(kDefaultRegistry);
  const Digest digest = Sha256("");
  EXPECT_EQ(ImageReference::Parse("debian"), (ImageReference{usual, "library/debian", "latest"}));
  EXPECT_EQ(ImageReference::Parse("index." + usual + "/a/b:V_1"),
            (ImageReference{usual, "a/b", "V_1"}));
  EXPECT_EQ(ImageReference::Parse("localhost/a"), (ImageReference{"localhost", "a", "latest"}));
  EXPECT_EQ(ImageReference::Parse("[::1]:5000/a@" + digest.ToString()),
            (ImageReference{"[::1]:5000", "a", "", digest}));
  for (const char* bad : {"", "A", "a:", "a/../b", "a?b", "a:b/c", "a b", "h.test/", "h#.test/a"}) {
    EXPECT_FAILS(kUsage, "is not an image's name", ImageReference::Parse(bad)) << bad;
  }
  EXPECT_FAILS(kUsage, "'@h.test/a'", ImageReference::Parse("ann:secret@h.test/a"));

  EXPECT_EQ(DefaultName("docker://debian:12"), "env/debian:12");
  EXPECT_EQ(DefaultName("docker://h.test/a@" + digest.ToString()), "env/a:sha256-" + digest.Hex());
  EXPECT_EQ(DefaultName("docker-archive:x.tar", "h.test/a/b:2"), "env/a/b:2");
  EXPECT_EQ(DefaultName("oci-archive:out/App.tar.gz"), "env/app:latest");
  EXPECT_EQ(DefaultName("oci:out/app/:7"), "env/app:7");
}

TEST(ImageList, ReadsAnEditorsFileAndNamesBadLines) {
  const std::string text =
      "# tasks\r\n\r\n docker://h.test/a:1\t# first\r\noci:my dir#2:t \t env/b:2\r\n"
      "docker://h.test/a:1\r\ndocker://other.test/a:1\r\nnonsense\r\ndocker://h.test/c base/c";
  std::string utf16 = "\xFF\xFE";
  for (const char c : text) utf16 += {c, '\0'};
  EXPECT_THAT([&] { ParseImageList(utf16); },
              testing::ThrowsMessage<Error>(HasSubstr("save it as UTF-8")));
  for (const std::string& file : {text, "\xEF\xBB\xBF" + text}) {
    std::vector<std::string> lines;
    for (const ListedImage& image : ParseImageList(file)) {
      lines.push_back(fmt::format("{} {}|{}", image.line, image.source,
                                  image.name ? image.name->ToString() : image.error));
    }
    EXPECT_THAT(lines,
                ElementsAre("3 docker://h.test/a:1|env/a:1", "4 oci:my dir#2:t|env/b:2",
                            HasSubstr("6 docker://other.test/a:1|line 3 has the name env/a:1"),
                            HasSubstr("7 nonsense|'nonsense' is not a source"),
                            HasSubstr("'base/c' cannot name an image")));
  }
}

TEST(ImageConfig, IsKeptWholeButForItsLayers) {
  const ImageConfig config = ImageConfig::Parse(
      R"({"rootfs": {}, "created": "then", "config": {"Volumes": {"/db": {}}, "StopSignal": "SIGINT"}})",
      "config");
  EXPECT_EQ(config.whole,
            R"({"config":{"StopSignal":"SIGINT","Volumes":{"/db":{}}},"created":"then"})");
  EXPECT_EQ(config.volumes, std::vector<std::string>{"/db"});
}

TEST(ImageConfig, SetsEntrypointAndCommandTogether) {
  const auto defaults = [](const std::string& config) {
    return ImageConfig::Parse(R"({"config":)" + config + "}", "config").defaults;
  };
  ProcessDefaults stack = defaults(R"({"Entrypoint":["init"],"Env":["A=b=c","B"],"User":"7"})");
  stack.Apply(defaults(R"({"Cmd":null,"User":""})"));
  EXPECT_EQ(stack, (ProcessDefaults{.variables = {{"A", "b=c"}},
                                    .user = "7",
                                    .entrypoint = std::vector<std::string>{"init"},
                                    .command = std::vector<std::string>{}}));
  stack.Apply(defaults(R"({"Cmd":["sh"]})"));
  EXPECT_THAT(*stack.entrypoint, ElementsAre());
  EXPECT_THAT(*stack.command, ElementsAre("sh"));

  EXPECT_FAILS(kDamaged, "config: its 'Env'", defaults(R"({"Env":[1]})"));
  EXPECT_FAILS(kDamaged, "not valid JSON", defaults("{"));
  EXPECT_FAILS(kDamaged, "nests deeper", defaults(std::string(100'000, '[')));
  EXPECT_EQ(defaults(R"({"User":"\")" + std::string(99, '[') + "\"}").user->size(), 100);
}

TEST(Challenge, KeepsCommasInQuotes) {
  Challenge challenge = Challenge::Parse(R"(Bearer Realm="http://h/t?a=b", scope="r:a,b",x=y)");
  EXPECT_EQ(challenge.scheme, "bearer");
  EXPECT_EQ(challenge.parameters,
            (std::map<std::string, std::string>{
                {"realm", "http://h/t?a=b"}, {"scope", "r:a,b"}, {"x", "y"}}));
}

TEST(ThreadedStream, CarriesBytesAndErrorsAndStopsWithItsReader) {
  const auto of = [](size_t pieces, bool fails) {
    const auto produce = [=](const PieceWriter& write, const std::stop_token&) {
      for (size_t i = 0; i < pieces; ++i) write(std::string(kMiB, static_cast<char>(i)));
      if (fails) Fail(ErrorKind::kUnavailable, "cut");
    };
    return ThreadedStream(produce, [] {});
  };
  const std::string bytes = ReadWhole(of(20, false), "it");
  ASSERT_EQ(bytes.size(), 20 * kMiB);
  for (size_t i = 0; i < 20; ++i) EXPECT_EQ(bytes[i * kMiB], static_cast<char>(i));
  EXPECT_FAILS(kUnavailable, "cut", ReadWhole(of(20, true), "it"));
  EXPECT_FAILS(kFailed, "larger than the limit", ReadWhole(of(SIZE_MAX, false), "it"));
}

class SavedImages : public testing::Test {
 protected:
  static std::string Config(const std::string& architecture, const std::string& diff_ids) {
    return fmt::format(R"({{"architecture":"{}","rootfs":{{"diff_ids":[{}]}}}})", architecture,
                       diff_ids);
  }
  static std::string Quoted(const std::string& blob) { return '"' + Sha256(blob).ToString() + '"'; }
  static std::string BlobName(const std::string& blob) {
    return "blobs/sha256/" + Sha256(blob).Hex();
  }

  // Adds a blob to the layout, and returns its descriptor.
  std::string Add(const std::string& blob, const std::string& more = "") {
    MakeDirectories(top_ / "blobs/sha256");
    WriteFile(top_ / BlobName(blob), blob);
    return fmt::format(R"({{"digest":{},"size":{}{}}})", Quoted(blob), blob.size(), more);
  }
  std::string Manifest(const std::string& architecture, const std::string& layer) {
    return fmt::format(R"({{"config":{},"layers":[{}]}})", Add(Config(architecture, Quoted(layer))),
                       Add(layer));
  }

  // The bytes of all its layers.
  std::string Read(const std::string& source, const std::optional<Platform>& platform = {}) {
    const Tick tick = [] {};
    std::string bytes;
    const NamedImage opened = ImageSource::Parse(source).Open({false, {}}, platform, tick);
    for (const ImageLayer& layer : opened.image.layers) bytes += ReadWhole(layer.open(tick), "it");
    return bytes;
  }
  std::string ReadArchive(const std::vector<TarEntry>& entries, const std::string& choice = "") {
    WriteFile(directory_.path() / "saved.tar", Tar(entries));
    return Read("docker-archive:" + (directory_.path() / "saved.tar").string() + choice);
  }

  const TemporaryDirectory directory_;
  const Path top_ = directory_.path() / "layout";
  const std::string layout_ = "oci:" + top_.string();
};

TEST_F(SavedImages, ANestedIndexGivesThePlatformAskedFor) {
  const auto entry = [&](const char* os, const char* architecture, const char* variant) {
    return Add(Manifest(architecture, fmt::format("{}{}", architecture, variant)),
               fmt::format(R"(,"platform":{{"os":"{}","architecture":"{}","variant":"{}"}})", os,
                           architecture, variant));
  };
  const std::string index = fmt::format(
      R"({{"manifests":[{},{},{},{},{},{}]}})", entry("unknown", "unknown", ""),
      entry("linux", "amd64", "v3"), entry("linux", "amd64", ""), entry("linux", "arm64", "v8"),
      entry("linux", "arm", "v6"), Add(Manifest("riscv64", "riscv64")));
  WriteFile(top_ / "index.json", R"({"manifests":[)" + Add(index) + "]}");
  EXPECT_THAT(Read(layout_), testing::StartsWith(Platform::OfHost().architecture));
  EXPECT_EQ(Read(layout_, Platform::Parse("linux/x86_64")), "amd64");
  EXPECT_EQ(Read(layout_, Platform::Parse("linux/amd64/v3")), "amd64v3");
  EXPECT_EQ(Read(layout_, Platform::Parse("arm64")), "arm64v8");
  EXPECT_EQ(Read(layout_, Platform::Parse("riscv64")), "riscv64");
  EXPECT_FAILS(kNotFound, "from: linux/amd64, linux/amd64/v3, linux/arm/v6, linux/arm64, linux/ris",
               Read(layout_, Platform::Parse("linux/arm/v7")));
}

TEST_F(SavedImages, EveryObjectOfALayoutIsChecked) {
  const std::string manifest = Manifest("amd64", "layer");
  const std::string index = R"({"manifests":[)" + Add(manifest, R"(,"platform":{})") + "]}";
  WriteFile(top_ / "index.json", R"({"manifests":[)" + Add(index) + "]}");
  const Platform platform = Platform::Parse("amd64");
  for (const std::string& blob : {index, manifest, Config("amd64", Quoted("layer")), {"layer"}}) {
    for (const std::string& damaged : {blob + " ", blob.substr(1), " " + blob.substr(1)}) {
      WriteFile(top_ / BlobName(blob), damaged);
      EXPECT_FAILS(kDamaged, Sha256(blob).ToString(), Read(layout_, platform));
    }
    WriteFile(top_ / BlobName(blob), blob);
  }
  EXPECT_EQ(Read(layout_, platform), "layer");

  std::filesystem::rename(top_ / BlobName("layer"), directory_.path() / "outside");
  std::filesystem::create_symlink("../../../outside", top_ / BlobName("layer"));
  EXPECT_FAILS(kFailed, "leads out of", Read(layout_, platform));
}

TEST_F(SavedImages, DockerSaveOldAndNew) {
  const std::string config = Config("amd64", Quoted("one") + "," + Quoted("one"));
  const auto listing = [](const std::string& config_name, const std::string& first,
                          const std::string& second) {
    return TarFile("./manifest.json",
                   fmt::format(R"([{{"Config":"{}","RepoTags":["a:1"],"Layers":["{}","{}"]}},)"
                               R"({{"Config":"other","RepoTags":["b:1"]}}])",
                               config_name, first, second));
  };
  const std::string config_name = Sha256(config).Hex() + ".json";
  std::vector<TarEntry> old = {TarSymlink("2/layer.tar", "../1/layer.tar"),
                               TarFile("1/layer.tar", "one"), TarFile(config_name, config),
                               listing(config_name, "1/layer.tar", "2/layer.tar")};
  EXPECT_EQ(ReadArchive(old, ":library/a:1"), "oneone");
  EXPECT_FAILS(kFailed, "one of: a:1, b:1", ReadArchive(old));
  EXPECT_FAILS(kNotFound, "no image 'c'", ReadArchive(old, ":c"));
  WriteFile(directory_.path() / "outside", "one");
  for (const Path& target : {directory_.path() / "outside", {"../outside"}, {"layer.tar"}}) {
    old[0].data = target;
    EXPECT_FAILS(kNotFound, "no file 2/layer.tar", ReadArchive(old, ":a:1"));
  }
  old[2].data += " ";
  EXPECT_FAILS(kDamaged, config_name, ReadArchive(old, ":a:1"));

  std::vector<TarEntry> recent = {TarFile(BlobName("one"), "one"),
                                  TarFile(BlobName(config), config),
                                  listing(BlobName(config), BlobName("one"), BlobName("one"))};
  EXPECT_EQ(ReadArchive(recent, ":a:1"), "oneone");
  recent[0].data = "two";
  EXPECT_FAILS(kDamaged, BlobName("one"), ReadArchive(recent, ":a:1"));
}

}  // namespace
}  // namespace dsec

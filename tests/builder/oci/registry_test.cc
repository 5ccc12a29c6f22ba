// `mkdsec-layer import`, on images made by umoci and copied by skopeo. The RealRegistry tests run
// Debian's docker-registry. Token servers, faults and the Docker daemon are mocks.
#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/profile.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "tests/support/mock_server.h"
#include "tests/support/random_tree.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Words = std::vector<std::string>;

constexpr const char* kBasic = "YW5uOnNlY3JldA==";  // ann:secret
constexpr const char* kHtpasswd =
    "ann:$2b$04$nzfh/PuOtGhg8xmKZpFsc.Z9B9N8FV13ELiOTJee186ZsCeBab59O\n";

bool Has(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

// The layout "images" has the tag "base", and "task" with one more layer.
class Import : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_PROGRAM("umoci");
    SKIP_UNLESS_PROGRAM("skopeo");
    node_.SetVariable("DOCKER_CONFIG", node_.scratch());
    node_.SetVariable("DOCKER_HOST", "unix://" + File("mock.sock"));
    node_.SetVariable("no_proxy", "*");
    node_.MustRun({"umoci", "init", "--layout", File("images")});
    node_.MustRun({"umoci", "new", "--image", File("images:base")});
    AddLayer("base", "base", {TarFile("data", RandomBytes(1, 600'000))});
    AddLayer("base", "task", {TarFile("task", "one")});
  }

  std::string File(const std::string& name) const { return node_.scratch() / name; }
  std::string Layout(const std::string& tag) const { return "oci:" + File("images:" + tag); }

  void AddLayer(const std::string& from, const std::string& to, const std::vector<TarEntry>& tar) {
    WriteFile(File("layer.tar"), Tar(tar));
    node_.MustRun({"umoci", "raw", "add-layer", "--image", File("images:" + from), "--tag", to,
                   File("layer.tar")});
  }
  void Copy(const std::string& tag, const std::string& destination, const Words& flags = {}) {
    Words line = {"skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false"};
    line.insert(line.end(), flags.begin(), flags.end());
    line.insert(line.end(), {Layout(tag), destination});
    node_.MustRun(line);
  }
  std::string Manifest(const std::string& tag) {
    return node_.MustRun({"skopeo", "inspect", "--raw", Layout(tag)});
  }
  std::string BaseBlob() { return json::parse(Manifest("base"))["layers"][0]["digest"]; }
  void Configure(const json& config) { WriteFile(File("config.json"), config.dump()); }

  // Each import has an empty store, so that it reads all of the image.
  CommandResult Try(const std::string& source, const Words& flags = {"--plain-http"}) {
    store_ = File(fmt::format("store{}", ++imports_));
    Words line = {"mkdsec-layer", "import", "env/a:1", source, "--store", store_};
    line.insert(line.end(), flags.begin(), flags.end());
    return node_.Run(line);
  }
  void ExpectTask(const std::string& source, const Words& flags = {"--plain-http"}) {
    if (task_.empty()) task_ = Try(Layout("task")).out;
    const CommandResult result = Try(source, flags);
    EXPECT_THAT(result.out, testing::StartsWith("sha256:")) << source << ": " << result.err;
    EXPECT_EQ(result.out, task_) << source;
  }
  void ExpectFailure(const CommandResult& result, const std::string& words) {
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, testing::MatchesRegex("mkdsec-layer: [^\n]*\n"));
    EXPECT_THAT(result.err, HasSubstr(words));
    EXPECT_NE(node_.Run({"mkdsec-layer", "resolve", "env/a:1", "--store", store_}).status, 0);
  }

  // The body that a working registry with the layout's images would send.
  std::string Body(const std::string& request) {
    const std::string path(Split(Split(request, ' ')[1], '?')[0]);
    const std::string name = path.substr(path.find_last_of(":/") + 1);
    return Has(path, "sha256:") ? ReadFile(File("images/blobs/sha256/" + name)) : Manifest(name);
  }
  static std::string TaskOn(const MockServer& server) {
    return "docker://" + server.host() + "/a:task";
  }

  TestNode node_;
  std::string store_;
  std::string task_;
  int imports_ = 0;
};

class RealRegistry : public Import {
 protected:
  void SetUp() override {
    SKIP_UNLESS(std::filesystem::exists(program_), "needs docker-registry; run tools/dev test");
    Import::SetUp();
  }

  void Start(const json& auth = {}, const json& tls = json::object()) {
    json config = {{"version", "0.1"},
                   {"storage", {{"filesystem", {{"rootdirectory", File("registry")}}}}},
                   {"http", {{"addr", "127.0.0.1:0"}, {"tls", tls}}}};
    if (!auth.is_null()) config["auth"] = auth;
    WriteFile(File("registry.yml"), config.dump());
    const Fd log = Open(File("log"), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    server_ = node_.Spawn({program_, "serve", File("registry.yml")},
                          {.descriptors = {{1, log.get()}, {2, log.get()}}});
    if (!Eventually([&] { return Has(Log(), "listening on "); })) Fail("no registry: {}", Log());
    const std::string rest = Log().substr(Log().find("listening on ") + 13);
    host_ = rest.substr(0, rest.find_first_of("\","));
  }
  std::string Log() const { return ReadFile(File("log")); }
  std::string Remote(const std::string& name) const { return "docker://" + host_ + "/" + name; }

  const Path program_ = ProgramPath("../servers/docker-registry/usr/bin/docker-registry");
  Process server_;
  std::string host_;
};

TEST_F(RealRegistry, EveryFormatGivesOneEnvironment) {
  Start();
  Copy("task", Remote("a/oci:1"));
  ExpectTask(Remote("a/oci:1"));
  ExpectTask(Remote("a/oci@" + Sha256(Manifest("task")).ToString()));
  Copy("task", Remote("docker:1"), {"--format=v2s2"});
  ExpectTask(Remote("docker:1"));
  Copy("task", "oci:" + File("images2:1"), {"--dest-compress-format=zstd"});
  node_.MustRun({"skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false",
                 "--preserve-digests", "oci:" + File("images2:1"), Remote("zstd:1")});
  EXPECT_THAT(node_.MustRun({"skopeo", "inspect", "--raw", "--tls-verify=false", Remote("zstd:1")}),
              HasSubstr("tar+zstd"));
  ExpectTask(Remote("zstd:1"));
  ExpectFailure(Try(Remote("docker:2")),
                "manifest 2 on " + host_ + ": HTTP 404 (manifest unknown)");
  ExpectFailure(Try(Remote("docker:1"), {}), "add --plain-http");
}

TEST_F(RealRegistry, AnIndexGivesOnePlatform) {
  node_.MustRun({"umoci", "config", "--image", File("images:base"), "--architecture", "s390x"});
  json entries;
  for (const auto& [tag, architecture] :
       {std::pair<std::string, std::string_view>{"base", "s390x"}, {"task", HostArchitecture()}}) {
    entries.push_back({{"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                       {"digest", Sha256(Manifest(tag)).ToString()},
                       {"size", Manifest(tag).size()},
                       {"platform", {{"os", "linux"}, {"architecture", architecture}}}});
  }
  const std::string index = json{{"schemaVersion", 2}, {"manifests", entries}}.dump();
  WriteFile(File("images/blobs/sha256/" + Sha256(index).Hex()), index);
  json top = json::parse(ReadFile(File("images/index.json")));
  top["manifests"].push_back({{"mediaType", "application/vnd.oci.image.index.v1+json"},
                              {"digest", Sha256(index).ToString()},
                              {"size", index.size()},
                              {"annotations", {{"org.opencontainers.image.ref.name", "both"}}}});
  WriteFile(File("images/index.json"), top.dump());
  Start();
  for (const std::string format : {"oci", "v2s2"}) {
    Copy("both", Remote("a:" + format), {"--all", "--format", format});
    ExpectTask(Remote("a:" + format));
  }
  EXPECT_EQ(Try(Remote("a:oci"), {"--plain-http", "--platform=linux/s390x"}).status, 0);
  EXPECT_THAT(node_.MustRun({"mkdsec-layer", "inspect", "env/a:1", "--store", store_}),
              HasSubstr("s390x"));
  ExpectFailure(Try(Remote("a:oci"), {"--plain-http", "--platform=mips"}), ", linux/s390x");
}

TEST_F(RealRegistry, AListGoesOnPastFailuresAndDownloadsABaseOnce) {
  AddLayer("base", "second", {TarFile("task", "two")});
  Start();
  for (const std::string tag : {"task", "second"}) Copy(tag, Remote("t/a:" + tag));
  Start();
  const std::string list = fmt::format("{}\n{}\nnonsense\n{} env/b:2\n", Remote("t/a:late"),
                                       Remote("t/a:task"), Remote("t/a:second"));
  const Words line = {"mkdsec-layer", "import", "--from-file", "-", "--plain-http", "--json"};
  const CommandResult first = node_.Run(line, list);
  EXPECT_EQ(first.status, 1);
  EXPECT_THAT(first.err, testing::AllOf(HasSubstr("line 1: " + Remote("t/a:late")),
                                        HasSubstr("line 3: "), HasSubstr("2 of 4 images failed")));
  const json report = json::parse(first.out);
  EXPECT_EQ(report[1].value("converted", 0) + report[3].value("converted", 0), 3);
  node_.MustRun({"mkdsec-layer", "resolve", "env/t/a:task,env/b:2"});

  Copy("base", Remote("t/a:late"));
  const json again = json::parse(node_.Run(line, list).out);
  for (const int i : {0, 1, 3}) EXPECT_EQ(again[i].value("converted", -1), 0) << again[i];
  const std::string log = Log();
  const std::string download = "\"GET /v2/t/a/blobs/" + BaseBlob();
  ASSERT_THAT(log, HasSubstr(download));
  EXPECT_EQ(log.find(download), log.rfind(download));
}

TEST_F(RealRegistry, BasicLoginFromTheFileOrAHelper) {
  WriteFile(File("htpasswd"), kHtpasswd);
  Start({{"htpasswd", {{"realm", "test"}, {"path", File("htpasswd")}}}});
  Copy("task", Remote("a:1"), {"--dest-creds=ann:secret"});
  ExpectFailure(Try(Remote("a:1")), "no credentials");
  Configure({{"auths", {{host_, {{"username", "ann"}, {"password", "wrong"}}}}}});
  ExpectFailure(Try(Remote("a:1")), "the login was refused");
  Configure({{"auths", {{"https://" + host_ + "/v1/", {{"auth", kBasic}}}}}});
  ExpectTask(Remote("a:1"));

  WriteFile(File("docker-credential-mock"),
            "#!/bin/sh\n[ \"$1 $(cat)\" = 'get " + host_ +
                R"(' ] && echo '{"Username":"ann","Secret":"secret"}')",
            0755);
  const char* path = std::getenv("PATH");
  node_.SetVariable("PATH", File("") + ":" + (path != nullptr ? path : ""));
  Configure({{"credsStore", "mock"}});
  ExpectTask(Remote("a:1"));
  Configure({{"credsStore", "absent"}, {"credHelpers", {{host_, "mock"}}}});
  ExpectTask(Remote("a:1"));
  Configure({{"credsStore", "absent"}});
  ExpectFailure(Try(Remote("a:1")), "docker-credential-absent: it is not on PATH");
}

// The registry checks a real token, which a mock hands out.
TEST_F(RealRegistry, BearerLoginAndTls) {
  Start();
  Copy("task", Remote("a:1"));
  node_.MustRun({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test",
                 "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", File("key"), "-out",
                 File("certificate")});
  const auto encode = [&](const std::string& bytes, const char* alphabet = "--base64url") {
    return node_.MustRun({"basenc", alphabet, "-w0"}, bytes);
  };
  const auto part = [&](const std::string& bytes) {
    return std::string(Split(encode(bytes), '=')[0]);
  };
  const std::string certificate =
      encode(node_.MustRun({"openssl", "x509", "-outform", "der", "-in", File("certificate")}),
             "--base64");
  std::string token = part(R"({"typ":"JWT","alg":"RS256","x5c":[")" + certificate + "\"]}") + "." +
                      part(R"({"iss":"test","aud":"test","exp":99999999999,"access":[)"
                           R"({"type":"repository","name":"a","actions":["pull"]}]})");
  token += "." + part(node_.MustRun({"openssl", "dgst", "-sha256", "-sign", File("key")}, token));
  MockServer tokens([&](const std::string& request) {
    if (!Has(request, "scope=repository%3Aa%3Apull&service=test")) return Reply(400);
    if (Has(request, kBasic)) return Reply(200, json{{"token", token}}.dump());
    if (!request.starts_with("POST") || !Has(request, "refresh_token=i%26d")) return Reply(401);
    return Reply(200, json{{"access_token", token}}.dump());
  });
  const json auth = {{"token",
                      {{"realm", "http://" + tokens.host() + "/token"},
                       {"service", "test"},
                       {"issuer", "test"},
                       {"rootcertbundle", File("certificate")}}}};
  Start(auth);
  ExpectFailure(Try(Remote("a:1")), "no credentials");
  for (const json& entry : {json{{"auth", kBasic}}, json{{"identitytoken", "i&d"}}}) {
    Configure({{"auths", {{host_, entry}}}});
    ExpectTask(Remote("a:1"));
  }
  // One for each login that works, and for the refused one, one each for HEAD and GET.
  EXPECT_EQ(tokens.Count("/token"), 4);

  Start(auth, {{"certificate", File("certificate")}, {"key", File("key")}});
  ExpectFailure(Try(Remote("a:1"), {}), "SSL_CERT_FILE");
  node_.SetVariable("SSL_CERT_FILE", File("certificate"));
  Configure({{"auths", {{host_, {{"auth", kBasic}}}}}});
  ExpectFailure(Try(Remote("a:1"), {}), "does not use HTTPS");
  Configure({{"auths", {{host_, {{"registrytoken", token}}}}}});
  ExpectTask(Remote("a:1"), {});
}

using MockRegistry = Import;

TEST_F(MockRegistry, WaitsAsToldAndRenewsAnAnonymousToken) {
  std::atomic<int> issued = 0;
  MockServer tokens([&](const std::string&) {
    return Reply(200, json{{"token", fmt::format("t{}", ++issued)}}.dump());
  });
  Clock::time_point open_from;
  int used = 0;
  MockServer registry([&](const std::string& request) {
    if (open_from == Clock::time_point()) {
      open_from = Clock::now() + std::chrono::seconds(1);
      return Reply(429, "", "Retry-After: 1\r\n");
    }
    if (Clock::now() < open_from) return Reply(400);
    if (!Has(request, fmt::format("Bearer t{}", used + 1))) {
      return Reply(401, "", "WWW-Authenticate: Bearer realm=\"http://" + tokens.host() + "\"\r\n");
    }
    ++used;
    return Reply(200, Body(request));
  });
  ExpectTask(TaskOn(registry));
  EXPECT_EQ(issued, 4);
}

TEST_F(MockRegistry, RedirectsAndMirrorsGetNoCredentials) {
  MockServer tokens([](const std::string&) { return Reply(500); });
  bool expired = true;
  MockServer storage([&](const std::string& request) {
    if (!std::exchange(expired, false)) return Reply(200, Body(request));
    return Reply(401, "", "WWW-Authenticate: Bearer realm=\"http://" + tokens.host() + "\"\r\n");
  });
  MockServer registry([&](const std::string& request) {
    if (!Has(request, kBasic)) return Reply(401, "", "WWW-Authenticate: Basic realm=\"x\"\r\n");
    return Reply(307, "",
                 fmt::format("Location: http://{}{}\r\n", storage.host(), Split(request, ' ')[1]));
  });
  const std::string base = BaseBlob();
  MockServer mirror([&](const std::string& request) {
    if (Has(request, "/v2/cache/a/blobs/" + base)) return Reply(200, Body(request));
    if (Has(request, "/manifests/")) return Reply(200, "<html>");
    return Reply(401, "", "WWW-Authenticate: Basic realm=\"x\"\r\n");
  });
  Configure({{"auths", {{registry.host(), {{"auth", kBasic}}}}}});
  ExpectTask(TaskOn(registry), {"--plain-http", "--mirror", mirror.host() + "/cache"});
  EXPECT_EQ(registry.Count(base), 0);
  EXPECT_EQ(storage.Count("Authorization") + mirror.Count("Authorization") + tokens.Count("/"), 0);
}

TEST_F(MockRegistry, ResumesACutDownload) {
  const std::string base = BaseBlob();
  for (const bool honours_range : {true, false}) {
    MockServer registry([&](const std::string& request) {
      const std::string body = Body(request);
      const size_t at = request.find("Range: bytes=");
      if (at == std::string::npos) return Reply(200, body).substr(0, 50'000);
      if (!honours_range) return Reply(200, body);
      const size_t start = std::stoul(request.substr(at + 13));
      return Reply(206, body.substr(start),
                   fmt::format("Content-Range: bytes {}-{}/*\r\n", start, body.size() - 1))
          .substr(0, 50'000);
    });
    ExpectTask(TaskOn(registry));
    EXPECT_EQ(registry.Count(base), honours_range ? 13 : 2);
  }
}

TEST_F(MockRegistry, DamageIsNamedAndPublishesNothing) {
  const std::string manifest = Sha256(Manifest("task")).ToString();
  const std::string config = json::parse(Manifest("task"))["config"]["digest"];
  for (const std::string& damaged : {manifest, config, BaseBlob()}) {
    MockServer registry([&](const std::string& request) {
      std::string body = Body(request);
      const std::string digest = Sha256(body).ToString();
      if (digest == damaged) body[5] ^= 1;  // In gzip, a time that no checksum covers.
      return Reply(200, body, "Docker-Content-Digest: " + digest + "\r\n");
    });
    const CommandResult result = Try(TaskOn(registry));
    ExpectFailure(result, "does not match its digest");
    EXPECT_THAT(result.err, HasSubstr(damaged));
  }
  MockServer cutting(
      [&](const std::string& request) { return Reply(200, Body(request)).substr(0, 50'000); });
  ExpectFailure(Try(TaskOn(cutting)), "blob " + BaseBlob());
}

TEST_F(MockRegistry, ASignalEndsALongWait) {
  const std::string base = BaseBlob();
  MockServer registry([&](const std::string& request) {
    return Has(request, base) ? Reply(503, "", "Retry-After: 9999\r\n") : Reply(200, Body(request));
  });
  Process import =
      node_.Spawn({"mkdsec-layer", "import", "env/a:1", TaskOn(registry), "--plain-http"});
  ASSERT_TRUE(Eventually([&] { return registry.Count(base) > 0; }));
  import.Signal(SIGTERM);
  EXPECT_EQ(import.Wait(), 128 + SIGTERM);
  EXPECT_EQ(registry.Count(base), 1);
  EXPECT_NE(node_.Run({"mkdsec-layer", "resolve", "env/a:1"}).status, 0);
}

TEST_F(Import, ArchivesGiveTheSameEnvironment) {
  for (const std::string kind : {"docker-archive:", "oci-archive:"}) {
    const std::string file = File(kind.substr(0, 3) + ".tar");
    Copy("task", kind + file + ":h.test/t/a:7");
    ExpectTask(kind + file);
    node_.MustRun({"gzip", "-k", file});
    ExpectTask(kind + file + ".gz:h.test/t/a:7");
    EXPECT_EQ(
        node_.MustRun({"mkdsec-layer", "import", "env/a:1", kind + "-"}, ReadFile(file + ".gz")),
        task_);
    EXPECT_THAT(node_.MustRun({"mkdsec-layer", "import", "--from-file", "-"}, kind + file),
                testing::StartsWith("env/t/a:7 sha256:"));
    std::filesystem::resize_file(file, 300'000);
    ExpectFailure(Try(kind + file), "cut short");
  }
  ExpectFailure(Try("oci:" + File("images")), "one of: base, task");
}

TEST_F(Import, AMockDaemonExportsOnlyWhenALayerIsNew) {
  Copy("task", "docker-archive:" + File("saved.tar"));
  const json config = json::parse(node_.MustRun({"skopeo", "inspect", "--config", Layout("task")}));
  const std::string id = json::parse(Manifest("task"))["config"]["digest"];
  const json description = {{"Id", id},
                            {"Os", "linux"},
                            {"Created", config["created"]},
                            {"Architecture", config["architecture"]},
                            {"Config", config["config"]},
                            {"RootFS", {{"Layers", config["rootfs"]["diff_ids"]}}}};
  MockServer daemon(
      [&](const std::string& request) {
        if (Has(request, "GET /images/t/a:1/json ")) return Reply(200, description.dump());
        if (Has(request, "GET /images/" + id + "/get "))
          return Reply(200, ReadFile(File("saved.tar")));
        return Reply(404, R"({"message":"No such image"})");
      },
      File("mock.sock"));
  ExpectTask("docker-daemon:t/a:1");
  node_.MustRun({"mkdsec-layer", "import", "env/a:2", "docker-daemon:t/a:1", "--store", store_});
  EXPECT_EQ(daemon.Count("/get "), 1);
  ExpectFailure(Try("docker-daemon:t/a:2"), "No such image");
}

TEST_F(Import, RunHonoursTheImagesConfiguration) {
  SKIP_UNLESS_ROOT();
  const std::optional<Path> busybox = FindOnPath("busybox");
  SKIP_UNLESS(busybox && RunCommand({"ldd", *busybox}).status != 0, "needs busybox-static");
  AddLayer("task", "app",
           {{.path = "bin/busybox", .data = ReadFile(*busybox)}, TarDirectory("my work")});
  node_.MustRun(
      {"umoci", "config", "--image", File("images:app"), "--config.env=A=b=c",
       "--config.workingdir=/my work", "--config.user=12:34", "--config.entrypoint=/bin/busybox",
       "--config.entrypoint=sh", "--config.cmd=-c",
       "--config.cmd=echo $A $PWD $(busybox id -u) $(busybox id -g) $(busybox cat /task)"});
  node_.MustRun({"mkdsec-layer", "import", "env/app:1", Layout("app")});
  EXPECT_EQ(node_.MustRun({"dsec", "run", "env/app:1"}), "b=c /my work 12 34 one\n");

  node_.MustRun({"dsec", "profile", "env/app:1", "--", "busybox", "cat", "/task"});
  AddLayer("app", "next", {TarFile("task", "two")});
  node_.MustRun(
      {"mkdsec-layer", "import", "env/next:1", Layout("next"), "--profile-from=env/app:1"});
  const StoreList stores = OpenStores({node_.store()});
  const LayerRef top = Resolve(ParseEnvironment("env/next:1"), stores).layers.back();
  EXPECT_FALSE(ReadProfile(*stores.front(), top).traces.empty());

  node_.MustRun({"umoci", "config", "--image", File("images:app"), "--architecture=s390x"});
  node_.MustRun({"mkdsec-layer", "import", "env/app:2", Layout("app")});
  const CommandResult foreign = node_.Run({"dsec", "run", "env/app:2"});
  EXPECT_EQ(foreign.status, 125);
  EXPECT_THAT(foreign.err, HasSubstr("s390x"));
}

}  // namespace
}  // namespace dsec

#include "builder/dockerfile/dockerfile_importer.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "builder/dockerfile/failed_step.h"
#include "builder/dockerfile/fingerprint.h"
#include "builder/oci_export/file_sinks.h"
#include "builder/tree/recipe.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

constexpr size_t kMaxDockerfileSize = 16 * kMiB;

std::string ImageOfContext(const Digest& digest) { return "localhost/dsec:" + digest.Hex(); }

// Newer Buildahs give each step 2^20 files and processes, and fail where no limit may be raised.
std::string LimitFlag(const char* name, int resource, rlim_t most) {
  rlimit limit{};
  Check(getrlimit(resource, &limit), "cannot read the limit {}", name);
  return fmt::format("--ulimit={0}={1}:{1}", name, std::min(limit.rlim_max, most));
}

Path FindDockerfile(const ImageSource& source) {
  const Path& directory = source.path();
  std::error_code absent;
  if (!is_directory(directory, absent)) {
    Fail(ErrorKind::kNotFound, "{} is not a directory; write dockerfile:DIR or dockerfile:DIR:FILE",
         directory.native());
  }
  const Path file = directory / (source.choice().empty() ? "Dockerfile" : source.choice());
  if (is_regular_file(file, absent)) return absolute(file);
  Fail(ErrorKind::kNotFound, "there is no file {}; FILE is relative to DIR in dockerfile:DIR:FILE",
       file.native());
}

// Whether the text may refer to an image called `name`. It may also name one through a variable.
bool MayName(std::string_view dockerfile, const std::string& name) {
  return dockerfile.find(name.substr(0, name.rfind(':'))) != std::string_view::npos ||
         dockerfile.find('$') != std::string_view::npos;
}

}  // namespace

DockerfileImporter::DockerfileImporter(const StoreList& stores, Importer& importer,
                                       const Path& directory, const DockerfileOptions& options,
                                       std::optional<Platform> platform,
                                       std::function<void(const std::string&)> show_output)
    : store_(*stores.front()),
      importer_(importer),
      exporter_(stores),
      buildah_(directory, options.mirrors),
      platform_(std::move(platform)),
      network_(options.network.value_or("private")),
      show_output_(std::move(show_output)) {
  flags_.push_back("--platform=" + platform_.value_or(Platform::OfHost()).ToString());
  if (options.target) flags_.push_back("--target=" + *options.target);
  for (const std::string& argument : options.arguments) {
    const char* inherited = std::getenv(argument.c_str());
    if (argument.empty() || argument.starts_with('='))
      Fail(ErrorKind::kUsage, "--build-arg '{}' has no name; write K=V", argument);
    if (argument.find('=') != std::string::npos) {
      flags_.push_back("--build-arg=" + argument);
    } else if (inherited != nullptr) {
      flags_.push_back(fmt::format("--build-arg={}={}", argument, inherited));
    }
  }
  for (const std::string& text : options.contexts) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos)
      Fail(ErrorKind::kUsage, "--build-context {}: write NAME=ENV", text);
    Environment environment = Resolve(ParseEnvironment(text.substr(equals + 1)), stores);
    const Digest digest = Sha256(environment.Encode());
    contexts_.push_back({text.substr(0, equals), std::move(environment), digest});
  }
  if (network_ != "private" && network_ != "host" && network_ != "none")
    Fail(ErrorKind::kUsage, "--network {}: choose private, host or none", network_);
  fetching_flags_.push_back(LimitFlag("nofile", RLIMIT_NOFILE, 1 << 20));
  // Older Buildahs lower their own limit to the kernel's number of processes.
  const rlim_t pid_max = std::stoul(ReadFile("/proc/sys/kernel/pid_max"));
  fetching_flags_.push_back(LimitFlag("nproc", RLIMIT_NPROC, pid_max));
  if (options.plain_http) fetching_flags_.emplace_back("--tls-verify=false");
  for (const std::string& secret : options.secrets) fetching_flags_.push_back("--secret=" + secret);
}

ImportResult DockerfileImporter::Import(const ImageSource& source, const ImportOptions& options,
                                        const Tick& tick) {
  const Path file = FindDockerfile(source);
  const auto take_fingerprint = [&] {
    std::vector<std::string> settings = flags_;
    const std::string text = ReadFile(file, kMaxDockerfileSize);
    settings.push_back(fmt::format("{} {}", recipe::kVersion, text));
    settings.push_back(ReadFileIfExists(file.native() + ".dockerignore").value_or("") + ".");
    for (const Context& context : contexts_) {
      if (MayName(text, context.name)) settings.push_back(context.name + context.digest.Hex());
    }
    return FingerprintOfBuild(source.path(), settings, tick);
  };
  const std::optional<Digest> fingerprint = take_fingerprint();
  Fd building;
  if (fingerprint && !options.fresh) {
    if (const auto reused = Reuse(*fingerprint, options)) return *reused;
    building = buildah_.Lock(*fingerprint, tick);
    if (const auto reused = Reuse(*fingerprint, options)) return *reused;
  }
  const ImportResult result = Build(absolute(source.path()), file, options, tick);
  // If a file changed during the build, we cannot know which version the build saw.
  if (fingerprint && take_fingerprint() == fingerprint) {
    store_.Put(keys::Build(*fingerprint),
               EncodeSealed(BuildRecord{*fingerprint, result.digest, result.image_layers}));
  }
  return result;
}

std::optional<ImportResult> DockerfileImporter::Reuse(const Digest& fingerprint,
                                                      const ImportOptions& options) {
  try {
    const auto record =
        DecodeSealed<BuildRecord>(store_.Get(keys::Build(fingerprint), {.revalidate = true}));
    const std::string object = store_.Get(keys::Manifest(record.environment));
    if (record.fingerprint != fingerprint || Sha256(object) != record.environment)
      return std::nullopt;
    const Environment environment = Environment::Decode(object);
    if (!importer_.HasWhole(environment)) return std::nullopt;
    PublishEnvironment(store_, options.tag, environment, options.force);
    return ImportResult{.digest = record.environment,
                        .image_layers = record.image_layers,
                        .layers = environment.layers.size()};
  } catch (const Error& error) {
    if (error.IsLoss()) return std::nullopt;
    throw error.Within("store " + store_.Name());
  }
}

std::vector<Digest> DockerfileImporter::Provide(const Context& context, const Tick& tick) {
  const std::string image = ImageOfContext(context.digest);
  const Fd providing = buildah_.Lock(context.digest, tick);
  if (const auto config = buildah_.Inspect(image)) return config->diff_ids;
  const auto write = [&](const Path& layout) {
    exporter_.Export(context.environment, *MakeLayoutSink(layout), "context",
                     {tick, [](const std::string&) {}});
  };
  buildah_.Add(image, write, tick);
  const std::optional<ImageConfig> config = buildah_.Inspect(image);
  if (!config) Fail("Buildah did not keep the image of --build-context {}", context.name);
  return config->diff_ids;
}

ImportResult DockerfileImporter::Build(const Path& directory, const Path& file,
                                       ImportOptions options, const Tick& tick) {
  const Fd storage = buildah_.UseStorage(tick);
  const TemporaryDirectory scratch;
  const std::string text = ReadFile(file, kMaxDockerfileSize);
  // Docker's format keeps SHELL and HEALTHCHECK, which OCI's lacks.
  std::vector<std::string> command = {"--layers",
                                      "--force-rm",
                                      "--format=docker",
                                      "--identity-label=false",
                                      "--iidfile=" + (scratch.path() / "id").native(),
                                      "--file=" + file.native()};
  for (const auto& flags : {flags_, fetching_flags_})
    command.insert(command.end(), flags.begin(), flags.end());
  if (options.fresh) command.insert(command.end(), {"--no-cache", "--pull=true"});
  std::vector<std::pair<const Context*, std::vector<Digest>>> provided;
  for (const Context& context : contexts_) {
    if (!MayName(text, context.name)) continue;
    provided.emplace_back(&context, Provide(context, tick));
    command.push_back(fmt::format("--build-context={}=container-image://{}", context.name,
                                  ImageOfContext(context.digest)));
  }
  if (const CommandResult result = buildah_.Build(directory, command, network_, tick);
      result.status != 0) {
    const FailedStep step = FindFailedStep(result.out, text).value_or(FailedStep());
    if (!step.output.empty()) show_output_(step.output);
    Fail(ErrorKind::kContent, "{}{}: {}", file.filename().native(),
         step.line > 0 ? fmt::format(", line {}", step.line) : "", ReasonOfBuildah(result.out));
  }

  const std::string id = ReadFile(scratch.path() / "id");
  const Image image = buildah_.Open(std::string(Trim(id.substr(id.find(':') + 1))), platform_);
  // An image that is built on a context stands on that environment's own layers.
  for (const auto& [context, exported] : provided) {
    const auto own = std::span(image.layers).first(std::min(exported.size(), image.layers.size()));
    if (exported.size() > options.known.size() &&
        std::ranges::equal(exported, own, {}, {}, &ImageLayer::diff_id)) {
      const auto known = std::span(context->environment.layers).last(exported.size());
      options.known.assign(known.begin(), known.end());
    }
  }
  // No registry has this image, so no engine will ask for it.
  options.indexed = false;
  return importer_.Import(image, options);
}

}  // namespace dsec

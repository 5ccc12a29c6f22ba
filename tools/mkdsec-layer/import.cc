#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "builder/dockerfile/dockerfile_importer.h"
#include "builder/oci/image_list.h"
#include "builder/oci/importer.h"
#include "layerstore/publish/profile_transfer.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/resolve.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/common/settings.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/list_file.h"

namespace dsec {
namespace {

struct ImportArguments {
  std::optional<std::string> name;
  std::optional<std::string> source;
  std::optional<std::string> list;
  std::optional<std::string> platform;
  std::optional<std::string> profile_from;
  std::optional<std::string> jobs;
  DockerfileOptions build;
  bool force = false;
  bool fresh = false;
  bool json = false;
};

Json DescribeImport(const ListedImage& image, const std::optional<ImportResult>& result) {
  Json object = Json::object();
  if (image.line > 0) object["line"] = image.line;
  object["source"] = image.source;
  object["name"] = image.name ? Json(image.name->ToString()) : Json();
  if (!result) {
    object["error"] = image.error;
    return object;
  }
  object["digest"] = result->digest.ToString();
  object["image_layers"] = result->image_layers;
  object["converted"] = result->converted;
  object["layers"] = result->layers;
  return object;
}

// The state that the imports of one command share. Safe for concurrent use.
class ImportSession {
 public:
  ImportSession(const ImportArguments& arguments, const Settings& settings,
                const std::vector<ListedImage>& images)
      : arguments_(arguments),
        platform_(arguments.platform ? std::optional(Platform::Parse(*arguments.platform))
                                     : std::nullopt),
        registries_(arguments.build.plain_http, arguments.build.mirrors,
                    [this](const Digest& digest) { return importer_.FindManifest(digest); }),
        stores_(OpenStores(StoresToWrite(settings))),
        index_copies_(settings.index_copies()),
        importer_(stores_.front()),
        dockerfiles_(stores_, importer_, settings.root / "buildah", arguments.build, platform_,
                     [this](const std::string& output) { ShowOutput(output); }),
        total_(images.size()) {
    for (const ListedImage& image : images) {
      if (image.name) names_.Claim(image);
    }
    if (arguments.profile_from) Borrow(*arguments.profile_from);
  }

  // Imports one image. If `listed` has no name yet, this sets it.
  ImportResult Import(ListedImage& listed) {
    const ImageSource source = ImageSource::Parse(listed.source);
    const Tick tick = [&] { Advance(0); };
    const bool is_built = source.transport() == ImageSource::Transport::kDockerfile;
    const NamedImage opened = is_built ? NamedImage() : source.Open(registries_, platform_, tick);
    if (!listed.name) {
      listed.name = source.DefaultName(opened.reference);
      const std::scoped_lock lock(mutex_);
      names_.Claim(listed);
    }
    ImportOptions options{.tag = *listed.name,
                          .force = arguments_.force,
                          .fresh = arguments_.fresh,
                          .index_copies = index_copies_,
                          .threads = CoreCount()};
    uint64_t counted = 0;
    options.on_progress = [&](const BuildProgress& so_far) {
      Advance(so_far.read_bytes - std::exchange(counted, so_far.read_bytes));
    };
    const ImportResult result = is_built ? dockerfiles_.Import(source, options, tick)
                                         : importer_.Import(opened.image, options);
    if (!borrowed_.traces.empty()) Lend(options.tag.PinnedTo(result.digest));
    return result;
  }

  // Counts an image as done, and calls `print` with the progress line cleared.
  void Finish(const std::function<void()>& print) {
    const std::scoped_lock lock(mutex_);
    ++done_;
    progress_.Clear();
    print();
  }

 private:
  void ShowOutput(const std::string& output) {
    const std::scoped_lock lock(mutex_);
    progress_.Clear();
    fmt::print(stderr, "{}", output);
  }

  void Advance(uint64_t bytes) {
    CheckInterrupt();
    const std::scoped_lock lock(mutex_);
    read_bytes_ += bytes;
    if (!progress_.Due()) return;
    progress_.Show(fmt::format("{} of {} images, {} read", done_, total_, FormatSize(read_bytes_)));
  }

  void Borrow(const std::string& name) {
    const Environment lender = Resolve(ParseEnvironment(name), stores_);
    lender_layers_ = lender.LayerDigests();
    // Only the kind of the borrowing layer matters, and every imported layer is a base.
    borrowed_ = BorrowProfile(*stores_.front(), lender, LayerRef::Parse("base/any"));
    if (!borrowed_.traces.empty()) return;
    Warn(name + " has no profile to lend; record one with `dsec profile`");
  }

  void Lend(const LayerRef& environment) const {
    for (const LayerRef& layer : Resolve({environment}, stores_).layers) {
      if (std::ranges::count(lender_layers_, *layer.digest()) > 0) continue;
      LendProfile(*stores_.front(), layer, borrowed_);
    }
  }

  const ImportArguments& arguments_;
  const std::optional<Platform> platform_;
  const Registries registries_;
  const StoreList stores_;
  const Path index_copies_;
  Importer importer_;
  DockerfileImporter dockerfiles_;
  const size_t total_;
  std::vector<Digest> lender_layers_;
  Profile borrowed_;

  std::mutex mutex_;  // Guards all below.
  NameClaims names_;
  ProgressLine progress_;
  size_t done_ = 0;
  uint64_t read_bytes_ = 0;
};

int ImportOne(const ImportArguments& arguments, const Settings& settings) {
  ListedImage image{.source = *arguments.source, .name = ParseImportName(*arguments.name)};
  ImageSource::Parse(image.source);
  ImportResult result;
  RunInterruptibly([&] {
    ImportSession imports(arguments, settings, {image});
    try {
      result = imports.Import(image);
    } catch (const Error& error) {
      throw error.Within(image.source);
    }
  });
  if (arguments.json) {
    PrintJson(DescribeImport(image, result));
  } else {
    fmt::print("{}\n", result.digest.ToString());
  }
  return 0;
}

int ImportList(const ImportArguments& arguments, const Settings& settings, size_t jobs) {
  const ListFile list = ListFile::Read(*arguments.list);
  std::vector<ListedImage> images = ParseImageList(list.text);
  if (images.empty()) Fail("{} lists no image; write lines of SOURCE [NAME]", list.name);
  std::vector<std::optional<ImportResult>> results(images.size());
  RunInterruptibly([&] {
    ImportSession imports(arguments, settings, images);
    ParallelFor(images.size(), jobs, [&](size_t i) {
      ListedImage& image = images[i];
      try {
        if (image.error.empty()) results[i] = imports.Import(image);
      } catch (const std::exception& error) {
        CheckInterrupt();
        image.error = fmt::format("{}: {}", image.source, error.what());
      }
      imports.Finish([&] {
        if (!results[i]) {
          list.Complain(image.line, image.error);
        } else if (!arguments.json) {
          fmt::print("{} {}\n", image.name->ToString(), results[i]->digest.ToString());
          std::fflush(stdout);
        }
      });
    });
  });
  if (arguments.json) {
    Json report = Json::array();
    for (size_t i = 0; i < images.size(); ++i)
      report.push_back(DescribeImport(images[i], results[i]));
    PrintJson(report);
  }
  const auto failed = std::ranges::count_if(results, [](const auto& result) { return !result; });
  if (failed == 0) return 0;
  Fail("{} of {} images failed; run the same command again to retry them", failed, images.size());
}

int Import(const ImportArguments& arguments, const Settings& settings) {
  if (arguments.list ? arguments.name.has_value() : !arguments.source) {
    Fail(ErrorKind::kUsage, "give either env/NAME:VERSION and SOURCE, or --from-file LIST");
  }
  const size_t jobs = ParseJobs(arguments.jobs);
  // Let a file size limit fail the write instead of killing us, so that the import cleans up and
  // says why.
  std::signal(SIGXFSZ, SIG_IGN);
  return arguments.list ? ImportList(arguments, settings, jobs) : ImportOne(arguments, settings);
}

}  // namespace

void AddImport(Command program) {
  Command command = program.Subcommand(
      "import", "Make an environment from a container image or a Dockerfile, and print its digest");
  auto& arguments = command.State<ImportArguments>();
  command.Argument("NAME", arguments.name, "env/NAME:VERSION");
  command.Argument("SOURCE", arguments.source,
                   "docker://REF, docker-daemon:REF, docker-archive:FILE[:REF], oci:DIR[:TAG], "
                   "oci-archive:FILE[:TAG] or dockerfile:DIR[:FILE]");
  command.Option(
      "--from-file", "LIST", arguments.list,
      "Import the images in this file, whose lines are SOURCE [NAME]; - is standard input");
  command.Option("--jobs", "N", arguments.jobs,
                 "How many images of a list to import at once; 4 by default");
  command.Option("--platform", "linux/ARCH", arguments.platform,
                 "The platform to take from a multi-platform image; this machine's by default");
  command.Option("--mirror", "HOST", arguments.build.mirrors,
                 "A registry to try first; may be repeated");
  command.Flag("--plain-http", arguments.build.plain_http, "Reach registries without TLS");
  command.Option("--build-arg", "K=V", arguments.build.arguments,
                 "Set an ARG of a Dockerfile; may be repeated");
  command.Option("--target", "STAGE", arguments.build.target, "The stage of a Dockerfile to build");
  command.Option("--secret", "id=ID,src=FILE", arguments.build.secrets,
                 "A file for RUN --mount=type=secret; may be repeated");
  command.Option("--build-context", "NAME=ENV", arguments.build.contexts,
                 "Let FROM NAME mean this environment of the store; may be repeated");
  command.Option("--network", "private|host|none", arguments.build.network,
                 "The network of a Dockerfile's build; private by default");
  command.Option("--profile-from", "ENV", arguments.profile_from,
                 "Copy this environment's prefetch profiles to the new layers");
  command.Flag("--force", arguments.force, "Replace a version that has other content");
  command.Flag("--fresh", arguments.fresh, "Build every Dockerfile and convert every layer again");
  command.Flag("--json", arguments.json, "Print JSON");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Import(arguments, LoadSettings(flags)); });
}

}  // namespace dsec

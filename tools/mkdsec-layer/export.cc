#include "builder/export/export.h"

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "builder/oci_export/destination.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/export_images.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

struct ExportArguments {
  std::optional<std::string> environment;
  std::optional<std::string> file;
  std::optional<std::string> format;
  ImageExportFlags image;
};

bool WantsErofs(const ExportArguments& arguments) {
  if (arguments.format) {
    if (arguments.format != "tar" && arguments.format != "erofs") {
      Fail(ErrorKind::kUsage, "--format {}: choose tar or erofs", *arguments.format);
    }
    return arguments.format == "erofs";
  }
  for (const char* suffix : {".gz", ".tgz", ".zst", ".tzst", ".xz", ".txz", ".bz2", ".tbz2", ".lz4",
                             ".lz", ".lzma", ".zip"}) {
    if (arguments.file->ends_with(suffix)) {
      Fail(ErrorKind::kUsage,
           "{} would not be compressed; export to - and pipe the output to a compressor",
           *arguments.file);
    }
  }
  return arguments.file->ends_with(".erofs");
}

void ExportFile(const ExportArguments& arguments, const SettingFlags& flags) {
  const bool erofs = WantsErofs(arguments);
  const StoredTree tree = LoadTree(*arguments.environment, flags);
  PlanComposition(tree.merged());
  RunInterruptibly([&] {
    OutputFile file(*arguments.file);
    if (file.IsTerminal())
      Fail(ErrorKind::kUsage, "the output is a terminal; name a file, or pipe it");
    ProgressLine progress;
    const auto tick = [&] {
      CheckInterrupt();
      if (progress.Due()) progress.Show(FormatSize(file.size()) + " written");
    };
    const auto warn = [&](const std::string& message) {
      progress.Clear();
      fmt::print(stderr, "mkdsec-layer: {}\n", Printable(message));
    };
    (erofs ? ExportErofs : ExportTar)(tree, {file, tick, warn});
    file.Commit();
  });
}

int Export(const ExportArguments& arguments, const SettingFlags& flags) {
  const ImageExportFlags& image = arguments.image;
  if (image.list ? arguments.environment.has_value() : !arguments.file) {
    Fail(ErrorKind::kUsage, "give either ENV and DESTINATION, or --from-file LIST");
  }
  const bool is_image = image.list || Destination::IsMeant(*arguments.file);
  if (is_image && arguments.format)
    Fail(ErrorKind::kUsage, "--format is for a file, and not for a container image");
  if (!is_image && image.json)
    Fail(ErrorKind::kUsage, "--json is for a container image, and not for a file");
  // Let a file size limit fail the write instead of killing us, so that the export cleans up and
  // says why.
  std::signal(SIGXFSZ, SIG_IGN);
  if (image.list) {
    ExportListedImages(image, LoadSettings(flags));
  } else if (is_image) {
    ExportImage(*arguments.environment, *arguments.file, image, LoadSettings(flags));
  } else {
    ExportFile(arguments, flags);
  }
  return 0;
}

}  // namespace

void AddExport(Command program) {
  Command command = program.Subcommand(
      "export", "Write an environment as a container image, a tar or an EROFS image");
  auto& arguments = command.State<ExportArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Argument("DESTINATION", arguments.file,
                   "A file, - for standard output, docker://REF, oci:DIR[:TAG], "
                   "oci-archive:FILE[:TAG] or docker-archive:FILE[:REF]");
  command.Option(
      "--from-file", "LIST", arguments.image.list,
      "Export the images in this file, whose lines are ENV DESTINATION; - is standard input");
  command.Option("--jobs", "N", arguments.image.jobs,
                 "How many images of a list to export at once; 4 by default");
  command.Flag("--plain-http", arguments.image.plain_http, "Reach registries without TLS");
  command.Flag("--json", arguments.image.json, "Print JSON");
  command.Option("--format", "tar|erofs", arguments.format,
                 "A file's format; tar by default, or erofs if its name ends in .erofs");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Export(arguments, flags); });
}

}  // namespace dsec

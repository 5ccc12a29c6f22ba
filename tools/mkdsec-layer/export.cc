#include "builder/export/export.h"

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "tools/common/interrupt.h"
#include "tools/common/output.h"
#include "tools/mkdsec-layer/commands.h"
#include "tools/mkdsec-layer/viewing.h"

namespace dsec {
namespace {

struct ExportArguments {
  std::string environment;
  std::string file;
  std::optional<std::string> format;
};

bool WantsErofs(const ExportArguments& arguments) {
  if (arguments.file.find(':') < arguments.file.find('/')) {
    const std::string_view start = Split(arguments.file, ':').front();
    for (const char* word :
         {"containers-storage", "dir", "docker", "docker-archive", "docker-daemon", "file", "http",
          "https", "oci", "oci-archive", "s3"}) {
      if (start != word) continue;
      Fail(ErrorKind::kUsage,
           "{0} is not a file, and export writes a tar or an EROFS image; for a file of that name, "
           "write ./{0}",
           arguments.file);
    }
  }
  if (arguments.format) {
    if (arguments.format != "tar" && arguments.format != "erofs") {
      Fail(ErrorKind::kUsage, "--format {}: choose tar or erofs", *arguments.format);
    }
    return arguments.format == "erofs";
  }
  for (const char* suffix : {".gz", ".tgz", ".zst", ".tzst", ".xz", ".txz", ".bz2", ".tbz2", ".lz4",
                             ".lz", ".lzma", ".zip"}) {
    if (arguments.file.ends_with(suffix)) {
      Fail(ErrorKind::kUsage,
           "{} would not be compressed; export to - and pipe the output to a compressor",
           arguments.file);
    }
  }
  return arguments.file.ends_with(".erofs");
}

int Export(const ExportArguments& arguments, const SettingFlags& flags) {
  const bool erofs = WantsErofs(arguments);
  const StoredTree tree = LoadTree(arguments.environment, flags);
  PlanComposition(tree.merged());
  // Let a file size limit fail the write instead of killing us, so that the export cleans up and
  // says why.
  std::signal(SIGXFSZ, SIG_IGN);
  RunInterruptibly([&] {
    OutputFile file(arguments.file);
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
  return 0;
}

}  // namespace

void AddExport(Command program) {
  Command command = program.Subcommand("export", "Write an environment as a tar or an EROFS image");
  auto& arguments = command.State<ExportArguments>();
  command.Argument("ENV", arguments.environment, "Layers and environments, with commas between");
  command.Argument("FILE", arguments.file, "Where to write, or - for standard output");
  command.Option("--format", "tar|erofs", arguments.format,
                 "The output format; tar by default, or erofs if FILE ends in .erofs");
  const SettingFlags& flags = AddSettingFlags(command);
  command.OnRun([&] { return Export(arguments, flags); });
}

}  // namespace dsec

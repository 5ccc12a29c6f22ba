#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "launcher/http/url.h"
#include "tools/common/interrupt.h"
#include "tools/dsec/client/api.h"
#include "tools/dsec/client/tar.h"
#include "tools/dsec/commands/subcommands.h"

namespace dsec {
namespace {

struct Remote {
  // Parses ID:PATH, or returns nothing for a local path. A colon after a slash is part of a local
  // name.
  static std::optional<Remote> Parse(const std::string& text,
                                     const std::optional<std::string>& user) {
    const size_t colon = text.find(':');
    if (colon == std::string::npos || text.find('/') < colon) return std::nullopt;
    const std::string path = text.substr(colon + 1);
    return Remote{text.substr(0, colon), path.empty() ? "." : path, user};
  }

  // `kind` is "file" or "directory".
  std::string Route(const char* kind) const {
    return fmt::format("{}/{}?path={}{}", SandboxRoute(id), kind,
                       http::PercentEncode(path.native()),
                       user ? "&user=" + http::PercentEncode(*user) : "");
  }

  std::string id;
  Path path;
  std::optional<std::string> user;
};

// Starts downloading a directory. Returns null if the path is not a directory.
std::unique_ptr<http::Response> OpenDirectory(Api& api, const Remote& remote) {
  try {
    return api.Send({.target = remote.Route("directory")});
  } catch (const http::StatusError& error) {
    if (error.status() >= 500) throw;
    return nullptr;
  }
}

void SendRest(int fd, const Path& name, const http::PartWriter& write) {
  std::string block(256 * kKiB, '\0');
  while (const size_t count = ReadUpTo(fd, block, name.native())) write({block.data(), count});
}

// Uploads from a pipe. This cannot be retried, because what has been read cannot be read again.
void UploadStream(Api& api, int fd, const Path& name, const Remote& to) {
  bool begun = false;
  const auto send = [&](const http::PartWriter& write) {
    if (std::exchange(begun, true))
      Fail("the server was busy, and {} cannot be read again for a retry", name.native());
    SendRest(fd, name, write);
  };
  api.Send({.method = "PUT", .target = to.Route("file"), .write_body = send},
           {.repeatable = false});
}

void UploadFile(Api& api, int file, mode_t mode, const Path& name, const Remote& to) {
  const auto send = [&](const http::PartWriter& write) {
    Check(lseek(file, 0, SEEK_SET), "cannot read {}", name.native());
    SendRest(file, name, write);
  };
  api.Send({.method = "PUT",
            .target = fmt::format("{}&mode={:o}", to.Route("file"), mode & ACCESSPERMS),
            .write_body = send});
}

void Upload(Api& api, const Path& from, const Remote& to) {
  if (from == "-") return UploadStream(api, STDIN_FILENO, "standard input", to);
  const Fd source = Open(from, O_RDONLY);
  struct stat status{};
  Check(fstat(source.get(), &status), "cannot examine {}", from.native());
  if (S_ISDIR(status.st_mode)) {
    api.Send({.method = "PUT",
              .target = to.Route("directory"),
              .write_body = [&](const http::PartWriter& write) { PackTar(from, write); }});
    return;
  }
  if (!S_ISREG(status.st_mode)) return UploadStream(api, source.get(), from, to);
  try {
    if (to.path.has_filename()) return UploadFile(api, source.get(), status.st_mode, from, to);
  } catch (const http::StatusError& error) {
    if (error.status() != 409 || !OpenDirectory(api, to)) throw;
  }
  UploadFile(api, source.get(), status.st_mode, from, {to.id, to.path / from.filename(), to.user});
}

void CopyBody(http::Response& body, int fd, const Path& name) {
  ForEachPart(body, [&](std::string_view part) {
    CheckInterrupt();
    WriteAll(fd, part, name.native());
  });
}

void SaveFile(http::Response& body, const Path& to) {
  struct stat old{};
  const bool exists = stat(to.c_str(), &old) == 0;
  // Write into a special file such as /dev/null, because it must not be replaced.
  if (exists && !S_ISREG(old.st_mode)) return CopyBody(body, Open(to, O_WRONLY).get(), to);
  const Path path = exists ? canonical(to) : absolute(to);
  MakeDirectories(path.parent_path());
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : 0666;
  PlaceFile(Open(path.parent_path(), O_PATH | O_DIRECTORY).get(), path.filename(), mode,
            [&](int file) { CopyBody(body, file, to); });
}

void Download(Api& api, const Remote& from, const Path& to) {
  std::unique_ptr<http::Response> body;
  bool is_tar = false;
  try {
    body = api.Send({.target = from.Route("file")});
  } catch (const http::StatusError& error) {
    if (error.status() == 409) body = OpenDirectory(api, from);
    if (!body) throw;
    is_tar = true;
  }
  try {
    if (to == "-") return CopyBody(*body, STDOUT_FILENO, "standard output");
    RunInterruptibly([&] {
      if (is_tar) {
        Destination destination(to);
        UnpackTar(*body, destination);
      } else {
        SaveFile(*body, !to.has_filename() || is_directory(to) ? to / from.path.filename() : to);
      }
    });
  } catch (const Error& error) {
    // If the server cut the download short, asking again throws the reason.
    if (error.kind() == ErrorKind::kUnavailable)
      api.Send({.target = from.Route(is_tar ? "directory" : "file")}, {.patience = Duration(0)});
    throw;
  }
}

}  // namespace

void AddCp(Command& program) {
  Command command = program.Subcommand("cp", "Copy a file or a directory into or out of a sandbox");
  auto& user = command.State<std::optional<std::string>>();
  command.Option("-u,--user", "USER", user,
                 "Who reads or writes in the sandbox; by default its own user");
  const SettingFlags& flags = AddClientFlags(command);
  auto& from = command.State<std::string>();
  auto& to = command.State<std::string>();
  command.Argument("FROM", from, "ID:PATH, a local path, or - for standard input");
  command.Argument("TO", to, "ID:PATH, a local path, or - for standard output");
  command.OnRun([&flags, &from, &to, &user] {
    const std::optional<Remote> source = Remote::Parse(from, user);
    const std::optional<Remote> target = Remote::Parse(to, user);
    if (source.has_value() == target.has_value() || from.empty() || to.empty()) {
      Fail(ErrorKind::kUsage,
           "write one side as ID:PATH and the other as a local path, with ./ in front if it has a "
           "colon");
    }
    Api api(LoadSettings(flags));
    if (source) Download(api, *source, to);
    if (target) Upload(api, from, *target);
    return 0;
  });
}

}  // namespace dsec

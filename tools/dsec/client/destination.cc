#include "tools/dsec/client/destination.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

std::vector<std::string_view> PathComponents(std::string_view path) {
  std::vector<std::string_view> names = Split(path, '/');
  std::erase_if(names, [](std::string_view name) { return name.empty() || name == "."; });
  return names;
}

// Whether a link `depth` directories below the destination stays inside it. A ".." after a name is
// never accepted, because that name may itself be a link to a directory higher up.
bool StaysInside(std::string_view target, size_t depth) {
  if (target.empty() || target.starts_with('/')) return false;
  const std::vector<std::string_view> names = PathComponents(target);
  const auto first_down = std::ranges::find_if(names, [](auto name) { return name != ".."; });
  return static_cast<size_t>(first_down - names.begin()) <= depth &&
         std::find(first_down, names.end(), "..") == names.end();
}

Fd EnterDirectory(int parent, const std::string& name, mode_t mode) {
  if (mkdirat(parent, name.c_str(), mode) != 0 && errno != EEXIST) {
    FailErrno("cannot make the directory {}", name);
  }
  Fd directory(openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory && errno == ENOTDIR) Fail("{} is a link or a file here, not a directory", name);
  if (!directory) FailErrno("cannot enter {}", name);
  return directory;
}

// Calls `make` to create a file under a temporary name, and then renames the file to `name`.
void Replace(int directory, const std::string& name, const std::function<void(const char*)>& make) {
  const std::string temporary = ".dsec-" + RandomHex(8);
  const Cleanup remove([&] { unlinkat(directory, temporary.c_str(), 0); });
  make(temporary.c_str());
  Check(renameat(directory, temporary.c_str(), directory, name.c_str()), "cannot write {}", name);
}

}  // namespace

void PlaceFile(int directory, const std::string& name, mode_t mode,
               const std::function<void(int file)>& fill) {
  Replace(directory, name, [&](const char* temporary) {
    const Fd file(Check(openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                        "cannot write {}", name));
    fill(file.get());
  });
}

Destination::Destination(const Path& path) {
  MakeDirectories(path);
  root_ = Open(path, O_PATH | O_DIRECTORY);
}

Destination::Place Destination::Find(std::string_view path) const {
  if (path.size() >= PATH_MAX) Fail("the path is too long");
  const std::vector<std::string_view> names = PathComponents(path);
  if (path.starts_with('/') || std::ranges::count(names, "..") != 0) {
    Fail("the path {} leads out of the destination", path);
  }
  Place place{Duplicate(root_.get()), names.empty() ? "." : std::string(names.back())};
  for (; place.depth + 1 < names.size(); ++place.depth) {
    place.parent = EnterDirectory(place.parent.get(), std::string(names[place.depth]), 0755);
  }
  return place;
}

void Destination::AddDirectory(std::string_view path, mode_t mode) {
  const Place place = Find(path);
  EnterDirectory(place.parent.get(), place.name, (mode & ACCESSPERMS) | S_IRWXU);
}

void Destination::AddFile(std::string_view path, mode_t mode,
                          const std::function<void(int file)>& fill) {
  const Place place = Find(path);
  PlaceFile(place.parent.get(), place.name, (mode & ACCESSPERMS) | S_IRUSR, fill);
}

bool Destination::AddSymlink(std::string_view path, const std::string& target) {
  const Place place = Find(path);
  if (!StaysInside(target, place.depth)) return false;
  Replace(place.parent.get(), place.name, [&](const char* temporary) {
    Check(symlinkat(target.c_str(), place.parent.get(), temporary), "cannot make the link");
  });
  return true;
}

bool Destination::AddHardLink(std::string_view path, std::string_view target) {
  const Place place = Find(path);
  const Place original = Find(target);
  struct stat status{};
  // Only regular files may be linked. A symbolic link would lead somewhere else from another depth.
  if (fstatat(original.parent.get(), original.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    return false;
  }
  Replace(place.parent.get(), place.name, [&](const char* temporary) {
    Check(linkat(original.parent.get(), original.name.c_str(), place.parent.get(), temporary, 0),
          "cannot make the link");
  });
  return true;
}

}  // namespace dsec

// The calls that programs make on files, on each driver and on the disk that the layer came from.
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>

#include "tests/fs/mount_fixture.h"

namespace dsec {
namespace {

constexpr size_t kDataBytes = kMiB + 700;
constexpr off_t kAfterHole = 4 * kMiB;

// What each call gave, or its errno.
Files OutcomesIn(const Path& directory, const Path& spare) {
  Files outcomes;
  alignas(4096) static char buffer[2 * kMiB];
  const auto note = [&](const std::string& call, long result) {
    outcomes[call] = result < 0 ? strerrorname_np(errno) : std::to_string(result);
  };
  const auto note_read = [&](const std::string& call, long result) {
    note(call, result);
    if (result > 0)
      outcomes[call] +=
          " " +
          std::to_string(std::hash<std::string_view>()({buffer, static_cast<size_t>(result)}));
    std::memset(buffer, 1, sizeof buffer);
  };
  for (const std::string name : {"data", "sparse", "empty"}) {
    const Path path = directory / name;
    const Fd direct(open(path.c_str(), O_RDONLY | O_DIRECT | O_NOATIME));
    note_read(name + " O_DIRECT", pread(direct.get(), buffer, sizeof buffer, 0));
    note_read(name + " O_DIRECT of a block", pread(direct.get(), buffer, 4096, 4096));
    const Fd file = Open(path, O_RDONLY | O_NONBLOCK | O_SYNC);
    const int fd = file.get();
    iovec halves[] = {{buffer, 3}, {buffer + 3, 5000}};
    note_read(name + " preadv2", preadv2(fd, halves, 2, 1, 0));
    note(name + " read past the end", pread(fd, buffer, 1, 1 << 30));
    for (const off_t from : {off_t{0}, off_t{2 * kMiB}, kAfterHole + 1, off_t{1} << 30}) {
      note(fmt::format("{} SEEK_DATA {}", name, from), lseek(fd, from, SEEK_DATA));
      note(fmt::format("{} SEEK_HOLE {}", name, from), lseek(fd, from, SEEK_HOLE));
    }
    note(name + " fsync", fsync(fd));
    note(name + " fdatasync", fdatasync(fd));
    note(name + " fadvise", posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
    note(name + " readahead", readahead(fd, 0, kMiB));
    note(name + " flock", flock(fd, LOCK_EX | LOCK_NB));
    note(name + " second flock", flock(Open(path, O_RDONLY).get(), LOCK_SH | LOCK_NB));
    struct flock range{.l_type = F_RDLCK};
    note(name + " F_SETLK", fcntl(fd, F_SETLK, &range));
    note(name + " absent xattr", fgetxattr(fd, "user.absent", buffer, 1));
    note(name + " inotify",
         inotify_add_watch(Fd(inotify_init()).get(), path.c_str(), IN_ALL_EVENTS));

    const Fd copy = Open(spare / name, O_RDWR | O_CREAT | O_TRUNC);
    off_t from = 0;
    note(name + " sendfile", sendfile(copy.get(), fd, &from, kMiB));
    note_read(name + " what was sent", pread(copy.get(), buffer, kMiB, 0));
    const Pipe pipe = MakePipe();
    from = 0;
    note(name + " splice", splice(fd, &from, pipe.write_end.get(), nullptr, 4096, 0));
    if (name == "empty") continue;
    for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
      void* mapped = mmap(nullptr, kMiB, PROT_READ, sharing | MAP_POPULATE, fd, 0);
      if (mapped != MAP_FAILED) std::memcpy(buffer, mapped, kMiB);
      note_read(fmt::format("{} mmap {}", name, sharing), mapped != MAP_FAILED ? long{kMiB} : -1);
      munmap(mapped, kMiB);
    }
    note(name + " F_SETFL O_DIRECT", fcntl(fd, F_SETFL, O_DIRECT));
  }
  const Fd folder = Open(directory, O_RDONLY | O_DIRECTORY);
  note("fsync of a directory", fsync(folder.get()));
  note("syncfs", syncfs(folder.get()));
  note("read of a directory", read(folder.get(), buffer, 1));
  note("name too long", access((directory / std::string(256, 'x')).c_str(), F_OK));
  struct statvfs totals{};
  note("statvfs",
       fstatvfs(folder.get(), &totals) < 0 ? -1 : totals.f_blocks > 0 && totals.f_namemax == 255);
  return outcomes;
}

class FileCalls : public MountTest, public testing::WithParamInterface<const char*> {};

INSTANTIATE_TEST_SUITE_P(, FileCalls,
                         testing::Values("driver=auto", "ro", "driver=file", "driver=loop",
                                         "driver=fuse"));

TEST_P(FileCalls, GiveWhatTheyGiveOnTheSourcesDisk) {
  const Path source = MakeTree(
      {{"data", RandomBytes(1, kDataBytes)}, {"sparse", RandomBytes(2, kMiB)}, {"empty", ""}});
  ASSERT_EQ(pwrite(Open(source / "sparse", O_WRONLY).get(), "end", 3, kAfterHole), 3);
  node_.MustRun({"mkdsec-layer", "build", "base/a:1", source});
  const Path spare = MakeTree();
  const Files expected = OutcomesIn(source, spare);
  for (const auto& [call, outcome] : OutcomesIn(MountNew("base/a:1", GetParam()), spare)) {
    EXPECT_EQ(outcome, expected.at(call)) << call;
  }
  // The kernel's EROFS counts a hole's blocks too.
  if (std::string_view(GetParam()) == "driver=fuse") {
    EXPECT_LT(std::stoi(node_.MustRun({"du", "-m", last_mount() / "sparse"})), 3);
  }
}

}  // namespace
}  // namespace dsec

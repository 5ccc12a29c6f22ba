// usage: restricted-fs BACKING MOUNT_POINT
// A FUSE filesystem that imitates the restrictions of a 3FS client, from its documentation and
// source. Two of them on one backing directory stand for two nodes. A broken rule fails the call.
#define FUSE_USE_VERSION 31

#include <fuse.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/files.h"

namespace dsec {
namespace {

Path backing;

struct OpenFile {
  Fd fd;
  std::mutex mutex;
  pid_t writer = 0;
  // Others see a file's length only after close or fsync.
  std::string unsynced;
};

std::string Real(const char* path) { return backing.native() + path; }
int Result(long result) { return result < 0 ? -errno : 0; }

OpenFile& FileOf(const fuse_file_info* info) {
  return *reinterpret_cast<OpenFile*>(info->fh);  // NOLINT(performance-no-int-to-ptr)
}

void* Init(fuse_conn_info* connection, fuse_config* config) {
  connection->max_write = 1 << 20;
  config->attr_timeout = config->entry_timeout = 30;
  config->negative_timeout = 5;
  config->hard_remove = 1;
  config->nullpath_ok = 1;
  return nullptr;
}

// While the backing directory has this file, the servers are out of reach.
bool IsCutOff() { return access(Real("/outage").c_str(), F_OK) == 0; }

int GetAttributes(const char* path, struct stat* status, fuse_file_info* info) {
  if (IsCutOff()) return -EREMOTEIO;
  return Result(path == nullptr ? fstat(FileOf(info).fd.get(), status)
                                : lstat(Real(path).c_str(), status));
}

int Create(const char* path, mode_t mode, fuse_file_info* info) {
  if (IsCutOff()) return -EREMOTEIO;
  Fd fd(open(Real(path).c_str(), info->flags | O_CLOEXEC, mode));
  if (!fd) return -errno;
  info->fh = reinterpret_cast<uint64_t>(new OpenFile{std::move(fd)});
  return 0;
}

int Read(const char* /*path*/, char* buffer, size_t size, off_t offset, fuse_file_info* info) {
  const ssize_t count = pread(FileOf(info).fd.get(), buffer, size, offset);
  if (count < 0) return -errno;
  // An open descriptor does not protect a deleted file.
  struct stat status{};
  if (fstat(FileOf(info).fd.get(), &status) == 0 && status.st_nlink == 0)
    std::memset(buffer, 0, count);
  return static_cast<int>(count);
}

int Write(const char* /*path*/, const char* bytes, size_t size, off_t offset,
          fuse_file_info* info) {
  OpenFile& file = FileOf(info);
  const std::scoped_lock lock(file.mutex);
  if (file.writer == 0) file.writer = fuse_get_context()->pid;
  if (file.writer != fuse_get_context()->pid || offset != std::ssize(file.unsynced)) return -EIO;
  file.unsynced.append(bytes, size);
  return static_cast<int>(size);
}

int Flush(const char* /*path*/, fuse_file_info* info) {
  OpenFile& file = FileOf(info);
  const std::scoped_lock lock(file.mutex);
  return file.unsynced.empty()
             ? 0
             : Result(pwrite(file.fd.get(), file.unsynced.data(), file.unsynced.size(), 0));
}

int OpenExisting(const char* path, fuse_file_info* info) { return Create(path, 0, info); }

int List(const char* /*path*/, void* buffer, fuse_fill_dir_t add, off_t /*offset*/,
         fuse_file_info* info, fuse_readdir_flags /*flags*/) {
  const bool listed = BestEffort([&] {
    for (const std::string& name : ListDirectory(PathOfFd(FileOf(info).fd.get())))
      add(buffer, name.c_str(), nullptr, 0, static_cast<fuse_fill_dir_flags>(0));
  });
  return listed ? 0 : -EIO;
}

int Release(const char* /*path*/, fuse_file_info* info) {
  delete &FileOf(info);
  return 0;
}

// What is left out fails: xattrs, fallocate and copy_file_range.
fuse_operations Operations() {
  fuse_operations all{};
  all.init = Init;
  all.getattr = GetAttributes;
  all.mkdir = [](const char* path, mode_t mode) { return Result(mkdir(Real(path).c_str(), mode)); };
  all.rmdir = [](const char* path) { return Result(rmdir(Real(path).c_str())); };
  all.unlink = [](const char* path) { return Result(unlink(Real(path).c_str())); };
  all.link = [](const char* from, const char* to) {
    return Result(link(Real(from).c_str(), Real(to).c_str()));
  };
  all.rename = [](const char* from, const char* to, unsigned flags) {
    return flags != 0 ? -EINVAL : Result(rename(Real(from).c_str(), Real(to).c_str()));
  };
  all.create = Create;
  all.open = all.opendir = OpenExisting;
  all.read = Read;
  all.write = Write;
  all.flush = Flush;
  all.fsync = [](const char* path, int data_only, fuse_file_info* info) {
    return data_only != 0 ? 0 : Flush(path, info);
  };
  all.fsyncdir = [](const char*, int, fuse_file_info*) { return -EINVAL; };
  all.flock = [](const char*, fuse_file_info*, int) { return -ENOLCK; };
  all.readdir = List;
  all.release = all.releasedir = Release;
  return all;
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  if (argc != 3 || !dsec::BestEffort([&] { dsec::backing = argv[1]; })) return 2;
  std::array<char, 32> foreground{"-f"};
  std::array<char, 32> type{"-osubtype=hf3fs"};
  std::array arguments = {argv[0], foreground.data(), type.data(), argv[2]};
  const fuse_operations operations = dsec::Operations();
  return fuse_main(arguments.size(), arguments.data(), &operations, nullptr);
}

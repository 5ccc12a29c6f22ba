#include "fs/fuse_server.h"

#define FUSE_USE_VERSION 34
#include <fuse_lowlevel.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "base/process.h"

namespace dsec {
namespace {

constexpr double kForever = 1e9;
constexpr auto kInMemory = static_cast<fuse_buf_flags>(0);

const FuseServer& ServerOf(fuse_req_t request) {
  return *static_cast<const FuseServer*>(fuse_req_userdata(request));
}

// Returns false if there is no such inode.
bool Describe(fuse_req_t request, fuse_ino_t inode, struct stat& status) {
  status.st_ino = inode;
  status.st_nlink = 1;
  status.st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0500 : S_IFREG | 0400;
  if (inode == FUSE_ROOT_ID) return true;
  const std::shared_ptr<Device> device = ServerOf(request).Find(inode);
  return device && BestEffort([&] {
           device->layer().Load();
           status.st_size = static_cast<off_t>(device->layer().manifest().device_size);
         });
}

void OnInit(void* /*server*/, fuse_conn_info* connection) {
  // Without this, a reader that waits for the store cannot be killed.
  connection->want |= connection->capable & FUSE_CAP_ASYNC_DIO;
  connection->want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_AUTO_INVAL_DATA);
  connection->max_write = Device::kLargestRead;  // The kernel sizes reads by it too.
  // Reads are background requests, and one stalled layer must not use up all of those.
  connection->max_background = connection->congestion_threshold = 65535;
}

void OnLookup(fuse_req_t request, fuse_ino_t /*parent*/, const char* name) {
  // With no timeout for the name, the kernel forgets a device as soon as it is closed.
  fuse_entry_param entry{.ino = std::strtoull(name, nullptr, 10), .attr_timeout = kForever};
  if (entry.ino != FUSE_ROOT_ID && Describe(request, entry.ino, entry.attr)) {
    fuse_reply_entry(request, &entry);
  } else {
    fuse_reply_err(request, ENOENT);
  }
}

void OnGetAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*file*/) {
  struct stat status{};
  if (Describe(request, inode, status)) {
    fuse_reply_attr(request, &status, kForever);
  } else {
    fuse_reply_err(request, EIO);
  }
}

void OnOpen(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* file) {
  file->direct_io = 1;  // EROFS caches the pages, so caching them here would hold each twice.
  fuse_reply_open(request, file);
}

// The directory looks empty, so that a backup or a search of the root fetches no layer.
void OnReadDirectory(fuse_req_t request, fuse_ino_t /*inode*/, size_t /*size*/, off_t /*offset*/,
                     fuse_file_info* /*file*/) {
  fuse_reply_buf(request, nullptr, 0);
}

void ReplyWith(fuse_req_t request, std::span<const std::string_view> pieces) {
  if (pieces.size() >= IOV_MAX) {
    std::string joined;
    for (const std::string_view piece : pieces) joined += piece;
    fuse_reply_buf(request, joined.data(), joined.size());
    return;
  }
  std::vector<iovec> vectors;
  vectors.reserve(pieces.size());
  for (const std::string_view piece : pieces) {
    vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  fuse_reply_iov(request, vectors.data(), static_cast<int>(vectors.size()));
}

// Some kernels fill a short read with zeros and report success, so it is all or EIO.
void OnRead(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
            fuse_file_info* /*file*/) {
  const std::shared_ptr<Device> device = ServerOf(request).Find(inode);
  if (!device || size > Device::kLargestRead) {
    fuse_reply_err(request, EIO);
    return;
  }
  device->Read(offset, static_cast<uint32_t>(size),
               [request](std::span<const std::string_view> pieces, const Error* error) {
                 if (error != nullptr) {
                   fuse_reply_err(request, EIO);
                 } else {
                   ReplyWith(request, pieces);
                 }
               });
}

// FUSE_NOTIFY_RESEND, from Linux 6.9. libfuse 3.14 has no call for it.
bool AskForUnansweredRequests(int connection) {
  const struct {
    uint32_t length = 16;
    int32_t code = 7;
    uint64_t unique = 0;
  } notice;
  return write(connection, &notice, sizeof notice) == sizeof notice;
}

}  // namespace

FuseServer::FuseServer(int connection) : connection_(connection) {
  fuse_lowlevel_ops operations{};
  operations.init = OnInit;
  operations.lookup = OnLookup;
  operations.getattr = OnGetAttributes;
  operations.open = OnOpen;
  operations.read = OnRead;
  operations.readdir = OnReadDirectory;
  char name[] = "dsecfsd";
  char* words[] = {name, nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(1, words);
  session_ = fuse_session_new(&arguments, &operations, sizeof operations, this);
  fuse_opt_free_args(&arguments);
  if (session_ == nullptr ||
      fuse_session_mount(session_, fmt::format("/dev/fd/{}", connection).c_str()) != 0) {
    Fail("libfuse refuses the connection");
  }
}

void FuseServer::Start(std::string init) {
  const fuse_buf request{.size = init.size(), .flags = kInMemory, .mem = init.data()};
  fuse_session_process_buf(session_, &request);
  if (!AskForUnansweredRequests(connection_)) {
    spdlog::warn(
        "this kernel cannot resend reads that a worker took with it; that needs Linux 6.9");
  }
  // More than the cores, since a read of the cache may wait for the disk.
  for (unsigned i = 0; i < std::clamp(CoreCount(), 4U, 32U); ++i) {
    threads_.emplace_back([this] { Serve(); });
  }
}

void FuseServer::Serve() const {
  fuse_buf request{.flags = kInMemory};
  for (;;) {
    const int size = fuse_session_receive_buf(session_, &request);
    if (size == -EINTR || size == -EAGAIN) continue;
    if (size <= 0) break;
    fuse_session_process_buf(session_, &request);
  }
  std::free(request.mem);
  // The connection is gone for good, and only a new holder can make another.
  kill(getpid(), SIGINT);
}

void FuseServer::Add(uint64_t inode, std::shared_ptr<Device> device) {
  const std::scoped_lock lock(mutex_);
  devices_[inode] = std::move(device);
}

void FuseServer::Remove(uint64_t inode) {
  std::unique_lock lock(mutex_);
  const auto removed = devices_.extract(inode);
  lock.unlock();
}

std::shared_ptr<Device> FuseServer::Find(uint64_t inode) const {
  const std::shared_lock lock(mutex_);
  const auto found = devices_.find(inode);
  return found == devices_.end() ? nullptr : found->second;
}

}  // namespace dsec

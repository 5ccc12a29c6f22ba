#include "fs/fuse/device_files.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/process.h"
#include "fs/fuse/fuse_connection.h"

namespace dsec {
namespace {

constexpr double kNeverStale = 1e9;

const DeviceFiles& ServerOf(fuse_req_t request) {
  return *static_cast<const DeviceFiles*>(fuse_req_userdata(request));
}

// Returns false if there is no such inode.
bool Describe(fuse_req_t request, fuse_ino_t inode, struct stat& status) {
  status.st_ino = inode;
  status.st_nlink = 1;
  status.st_mode = S_IFDIR | 0500;
  if (inode == FUSE_ROOT_ID) return true;
  const std::shared_ptr<LayerDevice> device = ServerOf(request).Find(inode);
  return device && BestEffort([&] {
           device->layer().Load();
           status.st_size = static_cast<off_t>(device->size());
           // Other users cannot enter the directory, so they can read a flat file only through a
           // bind mount of that file.
           status.st_mode = S_IFREG | (device->form() == LayerDevice::Form::kFlat ? 0444 : 0400);
         });
}

void OnDeviceInit(void* /*server*/, fuse_conn_info* connection) {
  FuseConnection::Negotiate(*connection, LayerDevice::kLargestRead);
}

void OnDeviceLookup(fuse_req_t request, fuse_ino_t /*parent*/, const char* name) {
  // The entry timeout is zero, so the kernel forgets a device as soon as it is closed.
  fuse_entry_param entry{.ino = std::strtoull(name, nullptr, 10), .attr_timeout = kNeverStale};
  if (entry.ino != FUSE_ROOT_ID && Describe(request, entry.ino, entry.attr)) {
    fuse_reply_entry(request, &entry);
  } else {
    fuse_reply_err(request, ENOENT);
  }
}

void OnDeviceAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*file*/) {
  struct stat status{};
  if (Describe(request, inode, status)) {
    fuse_reply_attr(request, &status, kNeverStale);
  } else {
    fuse_reply_err(request, EIO);
  }
}

void OnDeviceOpen(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
  const std::shared_ptr<LayerDevice> device = ServerOf(request).Find(inode);
  if (device && device->form() == LayerDevice::Form::kFlat) {
    file->keep_cache = 1;  // These pages are the one copy that all VMs map.
  } else {
    file->direct_io = 1;  // EROFS caches the pages, so caching them here would hold each twice.
  }
  fuse_reply_open(request, file);
}

// The directory looks empty, so that a backup or a search of the root fetches no layer.
void OnReadDirectory(fuse_req_t request, fuse_ino_t /*inode*/, size_t /*size*/, off_t /*offset*/,
                     fuse_file_info* /*file*/) {
  fuse_reply_buf(request, nullptr, 0);
}

void OnDeviceRead(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                  fuse_file_info* /*file*/) {
  const std::shared_ptr<LayerDevice> device = ServerOf(request).Find(inode);
  if (!device || size > LayerDevice::kLargestRead) {
    fuse_reply_err(request, EIO);
    return;
  }
  // Only a flat file is read directly by the process that needs the data, so only then is the pid
  // meaningful.
  device->Read(offset, static_cast<uint32_t>(size), FuseConnection::ReplyLater(request),
               device->form() == LayerDevice::Form::kFlat ? fuse_req_ctx(request)->pid : 0);
}

}  // namespace

void DeviceFiles::Start(Fd connection, const Fd& journal) {
  fuse_lowlevel_ops operations{};
  operations.init = OnDeviceInit;
  operations.lookup = OnDeviceLookup;
  operations.getattr = OnDeviceAttributes;
  operations.open = OnDeviceOpen;
  operations.read = OnDeviceRead;
  operations.readdir = OnReadDirectory;
  const std::shared_ptr<void> unowned(std::shared_ptr<void>(), this);
  // Use at least four threads even with fewer cores, since a read from the cache may wait for the
  // disk. If the connection ends, only a new holder can create another, so the daemon stops.
  std::make_shared<FuseConnection>(std::move(connection), journal, operations, unowned)
      ->Start(std::clamp(CoreCount(), 4U, 32U), [] { kill(getpid(), SIGINT); });
}

void DeviceFiles::Add(uint64_t inode, std::shared_ptr<LayerDevice> device) {
  const std::scoped_lock lock(mutex_);
  devices_[inode] = std::move(device);
}

void DeviceFiles::Remove(uint64_t inode) {
  std::unique_lock lock(mutex_);
  const auto removed = devices_.extract(inode);
  lock.unlock();
}

std::shared_ptr<LayerDevice> DeviceFiles::Find(uint64_t inode) const {
  const std::shared_lock lock(mutex_);
  const auto found = devices_.find(inode);
  return found == devices_.end() ? nullptr : found->second;
}

}  // namespace dsec

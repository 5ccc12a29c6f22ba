#include "launcher/backends/vm/packed_layer.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

constexpr size_t kMaxBackendPaths = 16;
// A tar may be larger than the disk, because its headers take more room than inodes do.
constexpr uint64_t kMaxTarToDiskRatio = 2;

bool IsPath(const std::string& path) {
  return path.starts_with('/') && path.size() < PATH_MAX && path.find('\0') == std::string::npos;
}

}  // namespace

PackedLayer FetchWritableLayer(GuestSerialPort& serial_port, const Path& directory,
                               const Limits& limits, Duration timeout) {
  PackedLayer packed{Open(directory, O_TMPFILE | O_RDWR, 0600),
                     serial_port.Call(guest::BeginPacking{}, timeout)};
  if (packed.backend_paths.size() > kMaxBackendPaths ||
      !std::ranges::all_of(packed.backend_paths, IsPath)) {
    Fail("the guest sent garbage in place of a list of paths");
  }
  for (uint64_t bytes = 0; bytes <= limits.disk_bytes * kMaxTarToDiskRatio;) {
    const std::string part = serial_port.Call(guest::ReadPacked{}, timeout);
    RequireRoomOn(directory);
    WriteAll(packed.tar.get(), part, "a VM's writable layer");
    // Only the last part may be short, so that a guest cannot prolong the transfer with tiny parts.
    // The empty part must still follow, since it confirms that packing succeeded.
    if (part.size() < agent::kPieceBytes) {
      if (!part.empty() && !serial_port.Call(guest::ReadPacked{}, timeout).empty()) break;
      Check(lseek(packed.tar.get(), 0, SEEK_SET), "cannot rewind a VM's writable layer");
      return packed;
    }
    bytes += part.size();
  }
  Fail(ErrorKind::kContent,
       "what the sandbox wrote takes more than twice its disk when it is packed");
}

}  // namespace dsec

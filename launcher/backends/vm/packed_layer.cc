#include "launcher/backends/vm/packed_layer.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/limits/disk_image.h"

namespace dsec {
namespace {

constexpr size_t kMostOurPaths = 16;
// A tar may be larger than the disk, because its headers take more room than inodes do.
constexpr uint64_t kMostTarBytesForEachOfDisk = 2;

bool IsPath(const std::string& path) {
  return path.starts_with('/') && path.size() < PATH_MAX && path.find('\0') == std::string::npos;
}

}  // namespace

PackedLayer FetchWritableLayer(GuestSerialPort& line, const Path& directory, const Limits& limits,
                               Duration patience) {
  PackedLayer packed{Open(directory, O_TMPFILE | O_RDWR, 0600),
                     line.Call(guest::BeginPacking{}, patience)};
  if (packed.ours.size() > kMostOurPaths || !std::ranges::all_of(packed.ours, IsPath)) {
    Fail("the guest sent garbage in place of its paths");
  }
  for (uint64_t bytes = 0; bytes <= limits.disk_bytes * kMostTarBytesForEachOfDisk;) {
    const std::string part = line.Call(guest::ReadPacked{}, patience);
    RequireRoomOn(directory);
    WriteAll(packed.tar.get(), part, "a VM's writable layer");
    // Only the last part may be short, so that a guest cannot prolong the transfer with tiny parts.
    // The empty part must still follow, since it confirms that packing succeeded.
    if (part.size() < agent::kPieceBytes) {
      if (!part.empty() && !line.Call(guest::ReadPacked{}, patience).empty()) break;
      Check(lseek(packed.tar.get(), 0, SEEK_SET), "cannot rewind a VM's writable layer");
      return packed;
    }
    bytes += part.size();
  }
  Fail(ErrorKind::kContent,
       "what the sandbox wrote takes more than twice its disk when it is packed");
}

}  // namespace dsec

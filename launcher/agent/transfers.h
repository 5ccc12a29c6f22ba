// Files in and out, on the standard streams. They run in a job's process, whose root is the
// sandbox's and which holds nothing of the host's, so no link can lead outside.
#pragma once

#include <optional>

#include "base/fd.h"
#include "launcher/agent/protocol.h"

namespace dsec::agent {

void SendFile(const Path& path);
// The old file stays until the new one is whole. SIGTERM, which must be blocked, says it is not.
void ReceiveFile(const Path& path, std::optional<uint32_t> mode);
void PlaceFile(const File& file);

// As tars of what is in them.
void SendDirectory(const Path& path);
void ReceiveDirectory(const Path& path);
// Keeps all that a layer can hold: also the directory itself, xattrs, ACLs, holes and exact times.
void SendLayer(const Path& path);

void RequireRegular(mode_t mode, const Path& path);
// `what` names whichever end is not ours.
void CopyStream(int from, int to, std::string_view what);

// Refuses the links under /proc that lead to what a process has open, such as our own program.
Fd OpenInside(const Path& path, int flags);

}  // namespace dsec::agent

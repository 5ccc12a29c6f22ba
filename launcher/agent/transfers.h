// Copies files and directories into and out of a sandbox, over standard input and output.
//
// These functions run in a job's process. That process has the sandbox's root directory and holds
// none of the host's files open, so no link can lead out of the sandbox.
#pragma once

#include <optional>

#include "base/fd.h"
#include "launcher/agent/protocol.h"

namespace dsec::agent {

void SendFile(const Path& path);
// Replaces the file only once the new content is complete. The caller must block SIGTERM: a pending
// SIGTERM means that the input was cut short.
void ReceiveFile(const Path& path, std::optional<uint32_t> mode);
void PlaceFile(const File& file);

// These send and receive the contents of a directory as a tar.
void SendDirectory(const Path& path);
void ReceiveDirectory(const Path& path);
// Like SendDirectory(), but keeps everything that a layer can hold: the directory's own entry,
// xattrs, ACLs, holes and exact times.
void SendLayer(const Path& path);

void RequireRegular(mode_t mode, const Path& path);
// `what` names, in errors, the descriptor that is not a standard stream.
void CopyStream(int from, int to, std::string_view what);

// Opens a path, but refuses the magic links under /proc. Those lead to files that a process has
// open, such as the agent's own program.
Fd OpenInside(const Path& path, int flags);

}  // namespace dsec::agent

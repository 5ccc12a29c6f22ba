// Directories as the tars that a server takes and gives.
#pragma once

#include "launcher/http/client.h"
#include "tools/dsec/client/destination.h"

namespace dsec {

// What is in `directory`, with modes, times and links. It warns of anything else.
void PackTar(const Path& directory, const http::PartWriter& write);

// The tar may be hostile. It warns of what it leaves out: special files, and links that lead out.
void UnpackTar(http::Response& tar, Destination& destination);

}  // namespace dsec

// Packs and unpacks the tars in which `dsec cp` exchanges directories with a server.
#pragma once

#include "launcher/http/client.h"
#include "tools/dsec/client/destination.h"

namespace dsec {

// Packs the contents of `directory`, with their modes, times and links. Special files are left out
// with a warning.
void PackTar(const Path& directory, const http::PartWriter& write);

// Unpacks a tar that may be hostile. Special files, and links that lead out of the destination, are
// left out with a warning.
void UnpackTar(http::Response& response, Destination& destination);

}  // namespace dsec

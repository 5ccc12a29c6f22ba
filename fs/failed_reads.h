// When a read of each layer last failed, so that a command which met one is not blamed for it. The
// notes are files, which the next worker finds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "layerstore/names.h"

namespace dsec {

// Call it before the reader hears of the error. With no `directory`, it does nothing.
void NoteFailedRead(const Path& directory, const LayerRef& layer, const Error& error) noexcept;

std::optional<std::string> FindFailedRead(const Path& directory,
                                          const std::vector<LayerRef>& layers,
                                          int64_t since_unix_milliseconds);

}  // namespace dsec

// Writes images to files. A name is a tag, or a whole reference.
#pragma once

#include "builder/oci/image_sink.h"

namespace dsec {

// Adds to the OCI layout in `directory`, which is made if it is missing or empty.
std::unique_ptr<ImageSink> MakeLayoutSink(const Path& directory);

// Writes a tar that is both an OCI layout and what `docker load` reads. It appears at Finish(),
// unless no image was named.
std::unique_ptr<ImageSink> MakeArchiveSink(const Path& file);

}  // namespace dsec

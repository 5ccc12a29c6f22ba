#include "fs/node_root.h"

#include "base/files.h"

namespace dsec {

void NodeRoot::Prepare() const {
  // The root itself stays open, since the default store lies in it and may be served to others.
  MakeDirectories(path_, 0755);
  for (const Path& directory : {socket().parent_path(), layers(), names(), scratch(), run()}) {
    MakeDirectories(directory, 0700);
  }
}

}  // namespace dsec

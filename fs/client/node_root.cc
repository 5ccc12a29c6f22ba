#include "fs/client/node_root.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"

namespace dsec {

void NodeRoot::Prepare() const {
  // The root itself may have other uses, so its mode is not changed.
  MakeDirectories(path_, 0755);
  for (const Path& directory : {socket().parent_path(), cache(), layers(), names(), holds(),
                                local_copies(), scratch(), run()}) {
    MakeDirectories(directory, 0700);
    // A directory that an operator created or restored may have a wider mode.
    chmod(directory.c_str(), 0700);
  }
}

void NodeRoot::DoubtNames() const {
  BestEffort([this] { ReplaceFile(names_doubted(), ""); });
}

}  // namespace dsec

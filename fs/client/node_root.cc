#include "fs/client/node_root.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"

namespace dsec {

void NodeRoot::Prepare() const {
  // The root itself may be a directory that has other uses, so it stays as it is.
  MakeDirectories(path_, 0755);
  for (const Path& directory :
       {socket().parent_path(), cache(), layers(), names(), holds(), rescued(), scratch(), run()}) {
    MakeDirectories(directory, 0700);
    chmod(directory.c_str(), 0700);  // One that an operator made, or restored, may be open.
  }
}

void NodeRoot::DoubtNames() const {
  BestEffort([this] { ReplaceFile(names_doubted(), ""); });
}

}  // namespace dsec

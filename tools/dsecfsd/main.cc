#include "tools/dsecfsd/commands.h"

int main(int argc, char** argv) {
  return dsec::RunProgram(
      "dsecfsd",
      "The node's daemon, which fetches and caches the data of mounted layers as it is read", argc,
      argv, [](dsec::Command program) {
        dsec::AddStart(program);
        dsec::AddStopAndRestart(program);
        dsec::AddStatus(program);
        dsec::AddPrefetch(program);
        dsec::AddWorker(program);
      });
}

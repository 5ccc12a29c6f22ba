#include "tools/dsecfsd/commands.h"

int main(int argc, char** argv) {
  return dsec::RunProgram("dsecfsd", "Serves layers' data to the kernel as it is read", argc, argv,
                          [](dsec::Command program) {
                            dsec::AddStart(program);
                            dsec::AddStopAndRestart(program);
                            dsec::AddStatus(program);
                            dsec::AddPrefetch(program);
                            dsec::AddWorker(program);
                          });
}

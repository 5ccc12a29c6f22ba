// The main() of every test program.
#include <gmock/gmock.h>
#include <unistd.h>

#include "base/error.h"
#include "base/mount.h"
#include "tests/support/skip.h"

#ifdef __SANITIZE_THREAD__
// The distribution's RocksDB is not instrumented, so TSan sees its copies but not its atomics.
extern "C" const char* __tsan_default_suppressions() { return "race:librocksdb.so\n"; }
#endif

int main(int argc, char** argv) {
  // Whatever a test mounts then ends with it, even if it crashes. Where root may not mount, the
  // tests that need to say so themselves.
  if (geteuid() == 0) dsec::BestEffort(dsec::EnterPrivateMountNamespace);
  // No test may reach for a cloud's metadata service.
  setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
  testing::InitGoogleMock(&argc, argv);
  dsec::ForbidSkipsInCi();
  return RUN_ALL_TESTS();
}

// A test that lacks something skips, with the reason. With CI=true a skip is a failure, unless its
// reason comes from Lacks().
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "base/process.h"

namespace dsec {

// What the CI machines are known not to have.
enum class Absent {
  kAppArmor,
  kCoreScheduling,
  kCriu,
  kNbd,
  kProjectQuotas,
  kRdma,
  kSwapDevice,
  kTarCorpus,  // Excused only while DSEC_TAR_CORPUS is unset.
  kUblk,
  kVhostVsock,
};

// Use as: GTEST_SKIP() << Lacks(Absent::kSwapDevice);
std::string Lacks(Absent thing);

// The directory of archives that DSEC_TAR_CORPUS names, if it is set.
std::optional<Path> TarCorpus();

// For main().
void ForbidSkipsInCi();

}  // namespace dsec

#define SKIP_UNLESS(condition, reason)          \
  do {                                          \
    if (!(condition)) GTEST_SKIP() << (reason); \
  } while (false)

#define SKIP_UNLESS_ROOT() SKIP_UNLESS(geteuid() == 0, "needs root; run the tests with sudo")

#define SKIP_UNLESS_PROGRAM(program) \
  SKIP_UNLESS(::dsec::FindOnPath(program), std::string("needs ") + (program) + " on PATH")

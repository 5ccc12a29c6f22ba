#include "tests/support/skip.h"

#include <cstdlib>
#include <string_view>

namespace dsec {
namespace {

constexpr std::string_view kExcused = ", which CI may lack";

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

const char* Describe(Absent thing) {
  switch (thing) {
    case Absent::kAppArmor:
      return "AppArmor";
    case Absent::kCoreScheduling:
      return "core scheduling";
    case Absent::kCriu:
      return "CRIU";
    case Absent::kNbd:
      return "NBD";
    case Absent::kProjectQuotas:
      return "project quotas";
    case Absent::kRdma:
      return "RDMA";
    case Absent::kSwapDevice:
      return "a swap device";
    case Absent::kTarCorpus:
      return "a directory of archives in DSEC_TAR_CORPUS";
    case Absent::kUblk:
      return "ublk";
    case Absent::kVhostVsock:
      return "vhost-vsock";
  }
  return "";
}

class SkipForbidder : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    const testing::TestResult& result = *test.result();
    for (int i = 0; i < result.total_part_count(); ++i) {
      const testing::TestPartResult part = result.GetTestPartResult(i);
      if (part.skipped() && !std::string_view(part.message()).ends_with(kExcused)) {
        ADD_FAILURE() << "CI may not skip this test, which " << part.message();
      }
    }
  }
};

}  // namespace

std::string Lacks(Absent thing) {
  std::string reason = std::string("needs ") + Describe(thing);
  if (thing != Absent::kTarCorpus || !TarCorpus()) reason += kExcused;
  return reason;
}

std::optional<Path> TarCorpus() {
  const std::string_view directory = Variable("DSEC_TAR_CORPUS");
  if (directory.empty()) return std::nullopt;
  return directory;
}

void ForbidSkipsInCi() {
  if (Variable("CI") != "true") return;
  testing::UnitTest::GetInstance()->listeners().Append(new SkipForbidder);
}

}  // namespace dsec

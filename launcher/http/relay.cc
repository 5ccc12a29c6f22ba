#include "launcher/http/relay.h"

#include <thread>

#include "base/error.h"
#include "base/units.h"

namespace dsec::http {
namespace {

void Pass(Connection& from, Connection& to) {
  const bool whole = BestEffort([&] {
    char block[64 * kKiB];
    while (const size_t count = from.Read(block)) to.Write({block, count});
    to.CloseWrite();
  });
  if (whole) return;
  from.Abort();
  to.Abort();
}

}  // namespace

void Relay(Connection& one, Connection& other) {
  const std::jthread back([&] { Pass(other, one); });
  Pass(one, other);
}

}  // namespace dsec::http

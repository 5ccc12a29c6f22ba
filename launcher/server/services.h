#pragma once

#include "base/thread_pool.h"
#include "launcher/http/server.h"
#include "launcher/server/admission.h"
#include "launcher/server/log_shelf.h"
#include "launcher/server/metrics.h"

namespace dsec {

// What all of a node's sandboxes share. It outlives them.
struct Services {
  Admission& admission;
  LogShelf& logs;
  ServerMetrics& metrics;
  // For what follows an agent's answer.
  ThreadPool& workers;
};

// The request is well formed, but does not fit the state of things.
template <typename... Args>
[[noreturn]] void FailConflict(fmt::format_string<Args...> format, Args&&... args) {
  throw http::StatusError(409, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace dsec

// A node's status, for Prometheus.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "fs/client/protocol.h"

namespace dsec {

// In the text format.
std::string FormatMetrics(const protocol::Status::Reply& status);

// Answers GET /metrics at HOST:PORT for as long as the result lives.
std::shared_ptr<void> ExposeMetrics(const std::string& address,
                                    std::function<protocol::Status::Reply()> status);

}  // namespace dsec

// Exports a node's status as Prometheus metrics.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "fs/client/protocol.h"

namespace dsec {

// Returns the metrics in Prometheus's text format.
std::string FormatMetrics(const protocol::Status::Reply& status);

// Serves GET /metrics at `address` (HOST:PORT) until the returned object is destroyed.
std::shared_ptr<void> ExposeMetrics(const std::string& address,
                                    std::function<protocol::Status::Reply()> status);

}  // namespace dsec

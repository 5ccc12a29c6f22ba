#pragma once

#include <string>

namespace dsec {

// The URL that a node publishes. If `url` has no one address, as with 0.0.0.0, it gets that from
// which the node reaches etcd.
std::string ChooseOwnUrl(const std::string& url, const std::string& etcd_url);

}  // namespace dsec

// Chooses the URL at which other nodes reach this one.
#pragma once

#include <string>

namespace dsec {

// Returns the URL for a node to publish. If the host in `url` is a wildcard such as 0.0.0.0, it is
// replaced by the address from which the node reaches etcd.
std::string ChooseOwnUrl(const std::string& url, const std::string& etcd_url);

}  // namespace dsec

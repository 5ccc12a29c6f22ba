// OpenSSL's settings for our servers and clients. All files are PEM.
#pragma once

#include <boost/asio/ssl/context.hpp>

#include "base/files.h"

namespace dsec::http {

using TlsContext = boost::asio::ssl::context;

TlsContext ServerTls(const Path& certificate, const Path& private_key);

// Without `ca_file`, the client trusts what the system trusts. Its own certificate is optional.
TlsContext ClientTls(const Path& ca_file, const Path& certificate, const Path& private_key);

}  // namespace dsec::http

// TLS through OpenSSL, which is loaded on first use: linking it would slow every start of `dsec`.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/fd.h"

struct ssl_ctx_st;
struct ssl_st;

namespace dsec::http {

// What came of one attempt on a socket that does not block.
struct Progress {
  size_t bytes = 0;
  // If not 0, nothing was done: poll for these events and repeat the call.
  short wait_for = 0;
};

// Settings that connections share. Safe for concurrent use. All files are PEM.
class TlsContext {
 public:
  static TlsContext ForServer(const Path& certificate, const Path& private_key);
  // Without `ca_file` it trusts what the system trusts. The certificate is optional.
  static TlsContext ForClient(const Path& ca_file, const Path& certificate,
                              const Path& private_key);

 private:
  friend class TlsSession;
  TlsContext(const Path& certificate, const Path& private_key);

  std::shared_ptr<ssl_ctx_st> context_;
};

// One connection's state. Safe for concurrent use. No call blocks. A peer that has gone is
// kUnavailable, and one that breaks the protocol or is not trusted is kFailed.
class TlsSession {
 public:
  // A client gives the name or address that the server must prove. A server gives none.
  TlsSession(const TlsContext& context, int socket, const std::string& host);

  Progress Handshake();
  Progress Read(std::span<char> buffer);
  Progress Write(std::string_view bytes);
  Progress CloseWrite();

 private:
  template <typename Call>
  Progress Attempt(const Call& call);

  int socket_;
  std::mutex mutex_;  // Guards all below.
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
};

}  // namespace dsec::http

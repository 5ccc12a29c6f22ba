#include "launcher/http/tls.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <system_error>

#include "base/error.h"

namespace dsec::http {
namespace {

constexpr const char* kLibrary = "libssl.so.3";

void* FindSymbol(const char* name) {
  static void* const library = dlopen(kLibrary, RTLD_NOW);
  void* const symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) Fail("TLS needs {} from {}; install OpenSSL 3", name, kLibrary);
  return symbol;
}

// The OpenSSL function of that name, which each place looks up once.
#define DSEC_SSL(name)                                                                   \
  ([] {                                                                                  \
    static const auto function = reinterpret_cast<decltype(&(name))>(FindSymbol(#name)); \
    return function;                                                                     \
  }())

std::string TakeReason() {
  const unsigned long code = DSEC_SSL(ERR_get_error)();
  DSEC_SSL(ERR_clear_error)();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = DSEC_SSL(ERR_reason_error_string)(code);
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

void Require(bool done, std::string_view what, const Path& file = {}) {
  if (!done) Fail("cannot use {}{}: {}", what, file.native(), TakeReason());
}

int Send(BIO* bio, const char* bytes, int size) {
  const int socket = *static_cast<int*>(DSEC_SSL(BIO_get_data)(bio));
  DSEC_SSL(BIO_clear_flags)(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
  const ssize_t sent = send(socket, bytes, size, MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) {
    DSEC_SSL(BIO_set_flags)(bio, BIO_FLAGS_WRITE | BIO_FLAGS_SHOULD_RETRY);
  }
  return static_cast<int>(sent);
}

// OpenSSL's own way to write to a socket raises SIGPIPE.
const BIO_METHOD* QuietSender() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = DSEC_SSL(BIO_meth_new)(BIO_TYPE_SOURCE_SINK, "send");
    Require(made != nullptr, "TLS");
    DSEC_SSL(BIO_meth_set_write)(made, Send);
    DSEC_SSL(BIO_meth_set_ctrl)(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

int Clamp(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }

}  // namespace

TlsContext::TlsContext(const Path& certificate, const Path& private_key)
    : context_(DSEC_SSL(SSL_CTX_new)(DSEC_SSL(TLS_method)()), DSEC_SSL(SSL_CTX_free)) {
  SSL_CTX* const context = context_.get();
  Require(context != nullptr, "TLS");
  const auto control = DSEC_SSL(SSL_CTX_ctrl);
  control(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  control(context, SSL_CTRL_MODE, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS,
          nullptr);
  // Many peers close without a word. HTTP's own framing shows whether a message was cut.
  DSEC_SSL(SSL_CTX_set_options)(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  // An encrypted key is an error, not a prompt.
  DSEC_SSL(SSL_CTX_set_default_passwd_cb)(context, [](char*, int, int, void*) { return -1; });
  if (certificate.empty() && private_key.empty()) return;
  if (certificate.empty() || private_key.empty()) {
    Fail(ErrorKind::kUsage, "TLS needs both a certificate and its private key");
  }
  Require(DSEC_SSL(SSL_CTX_use_certificate_chain_file)(context, certificate.c_str()) == 1,
          "the certificate ", certificate);
  Require(
      DSEC_SSL(SSL_CTX_use_PrivateKey_file)(context, private_key.c_str(), SSL_FILETYPE_PEM) == 1 &&
          DSEC_SSL(SSL_CTX_check_private_key)(context) == 1,
      "the private key ", private_key);
}

TlsContext TlsContext::ForServer(const Path& certificate, const Path& private_key) {
  TlsContext made(certificate, private_key);
  // Tickets would make an idle connection readable, which clients take for its end.
  DSEC_SSL(SSL_CTX_set_num_tickets)(made.context_.get(), 0);
  return made;
}

TlsContext TlsContext::ForClient(const Path& ca_file, const Path& certificate,
                                 const Path& private_key) {
  TlsContext made(certificate, private_key);
  SSL_CTX* const context = made.context_.get();
  DSEC_SSL(SSL_CTX_set_verify)(context, SSL_VERIFY_PEER, nullptr);
  if (ca_file.empty()) {
    Require(DSEC_SSL(SSL_CTX_set_default_verify_paths)(context) == 1, "the system's certificates");
  } else {
    Require(DSEC_SSL(SSL_CTX_load_verify_file)(context, ca_file.c_str()) == 1, "the CA file ",
            ca_file);
  }
  return made;
}

TlsSession::TlsSession(const TlsContext& context, int socket, const std::string& host)
    : socket_(socket), session_(DSEC_SSL(SSL_new)(context.context_.get()), DSEC_SSL(SSL_free)) {
  SSL* const session = session_.get();
  Require(session != nullptr && DSEC_SSL(SSL_set_rfd)(session, socket) == 1, "TLS");
  BIO* const sender = DSEC_SSL(BIO_new)(QuietSender());
  Require(sender != nullptr, "TLS");
  DSEC_SSL(BIO_set_data)(sender, &socket_);
  DSEC_SSL(BIO_set_init)(sender, 1);
  DSEC_SSL(SSL_set0_wbio)(session, sender);
  if (host.empty()) {
    DSEC_SSL(SSL_set_accept_state)(session);
    return;
  }
  DSEC_SSL(SSL_set_connect_state)(session);
  X509_VERIFY_PARAM* const expected = DSEC_SSL(SSL_get0_param)(session);
  if (DSEC_SSL(X509_VERIFY_PARAM_set1_ip_asc)(expected, host.c_str()) == 1) return;
  Require(DSEC_SSL(SSL_set1_host)(session, host.c_str()) == 1, "the host's name");
  std::string name = host;
  DSEC_SSL(SSL_ctrl)(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
}

template <typename Call>
Progress TlsSession::Attempt(const Call& call) {
  const std::scoped_lock lock(mutex_);
  DSEC_SSL(ERR_clear_error)();
  const int result = call(session_.get());
  if (result > 0) return {.bytes = static_cast<size_t>(result)};
  switch (DSEC_SSL(SSL_get_error)(session_.get(), result)) {
    case SSL_ERROR_WANT_READ:
      return {.wait_for = POLLIN};
    case SSL_ERROR_WANT_WRITE:
      return {.wait_for = POLLOUT};
    case SSL_ERROR_ZERO_RETURN:
      return {};
    case SSL_ERROR_SYSCALL:
      Fail(ErrorKind::kUnavailable, "the connection broke");
    default:
      break;
  }
  if (const long verdict = DSEC_SSL(SSL_get_verify_result)(session_.get()); verdict != X509_V_OK) {
    Fail("its certificate is not trusted: {}; check the host's name and the CA file",
         DSEC_SSL(X509_verify_cert_error_string)(verdict));
  }
  Fail("TLS failed: {}", TakeReason());
}

Progress TlsSession::Handshake() { return Attempt(DSEC_SSL(SSL_do_handshake)); }

Progress TlsSession::Read(std::span<char> buffer) {
  return Attempt([&](SSL* session) {
    return DSEC_SSL(SSL_read)(session, buffer.data(), Clamp(buffer.size()));
  });
}

Progress TlsSession::Write(std::string_view bytes) {
  return Attempt([&](SSL* session) {
    return DSEC_SSL(SSL_write)(session, bytes.data(), Clamp(bytes.size()));
  });
}

Progress TlsSession::CloseWrite() {
  // 0 means that ours is sent and the peer's has not come, which is all that we want.
  return Attempt([](SSL* session) { return DSEC_SSL(SSL_shutdown)(session) < 0 ? -1 : 1; });
}

}  // namespace dsec::http

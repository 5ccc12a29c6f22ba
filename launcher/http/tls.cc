#include "launcher/http/tls.h"

#include "base/error.h"

namespace dsec::http {
namespace {

void Require(const boost::system::error_code& code, std::string_view what, const Path& file) {
  if (code) Fail("cannot use {}{}: {}", what, file.native(), code.message());
}

}  // namespace

TlsContext ServerTls(const Path& certificate, const Path& private_key) {
  TlsContext context(TlsContext::tls);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_options(SSL_OP_NO_RENEGOTIATION);
  // Send no session tickets. They make an idle connection readable, which clients take for its end.
  SSL_CTX_set_num_tickets(context.native_handle(), 0);
  // With an empty password, an encrypted key fails instead of prompting on the terminal.
  context.set_password_callback([](size_t, TlsContext::password_purpose) { return ""; });
  if (certificate.empty() != private_key.empty())
    Fail(ErrorKind::kUsage, "TLS needs both a certificate and its private key");
  if (certificate.empty()) return context;

  boost::system::error_code code;
  Require(context.use_certificate_chain_file(certificate, code), "the certificate ", certificate);
  Require(context.use_private_key_file(private_key, TlsContext::pem, code), "the private key ",
          private_key);
  if (SSL_CTX_check_private_key(context.native_handle()) != 1)
    Fail("the private key {} is not the certificate's", private_key.native());
  return context;
}

TlsContext ClientTls(const Path& ca_file, const Path& certificate, const Path& private_key) {
  TlsContext context = ServerTls(certificate, private_key);
  context.set_verify_mode(TlsContext::verify_peer);
  boost::system::error_code code;
  if (ca_file.empty()) {
    Require(context.set_default_verify_paths(code), "the system's certificates", {});
  } else {
    Require(context.load_verify_file(ca_file, code), "the CA file ", ca_file);
  }
  return context;
}

}  // namespace dsec::http

#include "benchmarks/baselines/http_client.h"

#include <curl/curl.h>

#include <exception>
#include <functional>
#include <memory>

#include "base/error.h"
#include "base/units.h"
#include "benchmarks/harness/measure.h"

namespace dsec {
namespace {

struct Receiver {
  std::function<void(std::string_view)> take;
  std::exception_ptr failure;
};

size_t Receive(char* data, size_t /*one*/, size_t size, void* opaque) {
  auto& receiver = *static_cast<Receiver*>(opaque);
  try {
    StopIfInterrupted();
    receiver.take({data, size});
    return size;
  } catch (...) {
    receiver.failure = std::current_exception();
    return 0;
  }
}

// Returns the response's status.
long Request(const std::string& url, const std::function<void(CURL*)>& configure,
             Receiver receiver) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_BUFFERSIZE, static_cast<long>(512 * kKiB));
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &receiver);
  configure(curl.get());
  const CURLcode result = curl_easy_perform(curl.get());
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (result != CURLE_OK) Fail("the request for {} failed: {}", url, curl_easy_strerror(result));
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

}  // namespace

void Download(const std::string& url, int fd) {
  Request(url, [](CURL* curl) { curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L); },
          {[&](std::string_view data) { WriteAll(fd, data, url); }});
}

void PostJson(const Path& socket, const std::string& target, const std::string& body) {
  // Connect through a descriptor, because the socket's path may be too long for a socket address.
  const Fd file = Open(socket, O_PATH);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  const auto configure = [&](CURL* curl) {
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, PathOfFd(file.get()).c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  };
  std::string answer;
  const long status = Request("http://localhost" + target, configure,
                              {[&](std::string_view data) { answer += data; }});
  if (status >= 300) Fail("{} answered {} with {}: {}", socket.native(), target, status, answer);
}

}  // namespace dsec

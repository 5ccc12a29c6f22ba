// Checking how something fails.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "base/error.h"

namespace dsec {

// Whether `action` throws an Error of that kind, with `words` in its text.
inline testing::AssertionResult FailsWith(ErrorKind kind, const std::string& words,
                                          const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string text = error.what();
    if (error.kind() == kind && text.find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "kind " << static_cast<int>(error.kind()) << ": " << text;
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace dsec

// `kind` is like kDamaged, and what follows `words` is a statement.
#define EXPECT_FAILS(kind, words, ...) \
  EXPECT_TRUE(::dsec::FailsWith(::dsec::ErrorKind::kind, words, [&] { __VA_ARGS__; }))

// Assertions on absl::Status and absl::StatusOr, which older Abseil lacks.

#ifndef GRAPHLEASE_TESTS_SUPPORT_STATUS_MATCHERS_H_
#define GRAPHLEASE_TESTS_SUPPORT_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/base/status_macros.h"

namespace graphlease::test {

inline const absl::Status& StatusOf(const absl::Status& status) {
  return status;
}
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(StatusIs, code, message_matcher, "") {
  const absl::Status& status = StatusOf(arg);
  *result_listener << "which is " << status;
  return status.code() == code &&
         ::testing::Value(std::string(status.message()), message_matcher);
}

}  // namespace graphlease::test

#define EXPECT_OK(expression) \
  EXPECT_EQ(::graphlease::test::StatusOf(expression), ::absl::OkStatus())
#define ASSERT_OK(expression) \
  ASSERT_EQ(::graphlease::test::StatusOf(expression), ::absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(declaration, ...)                          \
  GRAPHLEASE_ASSERT_OK_AND_ASSIGN(GRAPHLEASE_CONCAT(result_, __LINE__), \
                                  declaration, __VA_ARGS__)
#define GRAPHLEASE_ASSERT_OK_AND_ASSIGN(result, declaration, ...) \
  auto result = (__VA_ARGS__);                                    \
  ASSERT_OK(result);                                              \
  declaration = *std::move(result)

#endif  // GRAPHLEASE_TESTS_SUPPORT_STATUS_MATCHERS_H_

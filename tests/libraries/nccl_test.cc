// NCCL in a body, with the one rank that one GPU allows.

#include <nccl.h>

#include <cstdlib>

#include "tests/libraries/library_test.h"

namespace graphlease::test {
namespace {

absl::Status Average(Recorder& recorder, ncclComm_t comm, const float* x,
                     float* y, size_t n) {
  const ncclResult_t result =
      ncclAllReduce(x, y, n, ncclFloat, ncclAvg, comm, recorder.stream());
  if (result == ncclSuccess) return absl::OkStatus();
  return absl::InternalError(ncclGetErrorString(result));
}

absl::Status CloseBoth(Session& session, ncclComm_t comm) {
  absl::Status status = session.Close();
  ncclCommDestroy(comm);
  return status;
}

// Unlike a collective of one rank, this goes through NCCL's own kernel.
void SendToSelf(Recorder& recorder, ncclComm_t comm, const float* x, float* y,
                size_t n) {
  ncclGroupStart();
  ncclSend(x, n, ncclFloat, 0, comm, recorder.stream());
  ncclRecv(y, n, ncclFloat, 0, comm, recorder.stream());
  EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
}

using Nccl = LibraryTest;
WITH_AND_WITHOUT_VALIDATION(Nccl);

TEST_P(Nccl, ReplaysAndEndsAfterTheSession) {
  setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/1);
  setenv("NCCL_IB_DISABLE", "1", /*overwrite=*/1);
  ncclComm_t comm = nullptr;
  ASSERT_EQ(ncclCommInitAll(&comm, 1, nullptr), ncclSuccess);
  const auto check = [&](auto body) {
    Reopen({.validate = validates()});
    ExpectEqualsEager([&](Session& s) {
      return s.Run(0, body, comm, x(), y(), size_t{kCount});
    });
    ExpectReplaysSoon();
  };
  check(Average);
  check(SendToSelf);
  EXPECT_OK(CloseBoth(session_, comm));
}

}  // namespace
}  // namespace graphlease::test

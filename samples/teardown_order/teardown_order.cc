// Ends a stream and its lease in the wrong order, shows the report, and then
// does it right.

#include <cuda_runtime_api.h>
#include <graphlease/graphlease.h>

#include <cstdlib>
#include <iostream>
#include <utility>

namespace gl = graphlease;

namespace {

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::exit(EXIT_FAILURE);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

cudaStream_t MakeStream() {
  cudaStream_t stream = nullptr;
  const cudaError_t error = cudaStreamCreate(&stream);
  if (error == cudaSuccess) return stream;
  std::cerr << "CUDA cannot make a stream: " << cudaGetErrorString(error)
            << '\n';
  std::exit(EXIT_FAILURE);
}

absl::Status ClearScratch(gl::Recorder& r) {
  constexpr size_t kBytes = 4096;
  absl::StatusOr<char*> scratch = r.Scratch<char>(kBytes);
  if (scratch.ok()) cudaMemsetAsync(*scratch, 0, kBytes, r.stream());
  return scratch.status();
}

class Engine {
 public:
  Engine() {
    lease_ = Check(gl::StreamLease::Borrow(stream_, {.name = "engine"}));
    session_ = Check(gl::Session::Create(lease_.token(), {.name = "decoder"}));
  }

  void QueueWork() {
    for (int i = 0; i < 100; ++i) Check(session_.Run(0, ClearScratch));
  }

 protected:
  cudaStream_t stream_ = MakeStream();
  gl::StreamLease lease_;
  gl::Session session_;
};

struct WrongEngine : Engine {
  // A destructor's body runs before the members end.
  ~WrongEngine() { cudaStreamDestroy(stream_); }
};

struct RightEngine : Engine {
  ~RightEngine() {
    Check(lease_.Release());
    cudaStreamDestroy(stream_);
  }
};

}  // namespace

int main() {
  gl::SetViolationHandler([](const gl::Violation& violation) {
    std::cout << violation.message << '\n';
  });
  WrongEngine().QueueWork();
  const int64_t wrong = gl::ViolationCount();
  std::cout << "wrong order: " << wrong << " violation\n";

  RightEngine().QueueWork();
  std::cout << "right order: " << gl::ViolationCount() - wrong
            << " violations\n";
}

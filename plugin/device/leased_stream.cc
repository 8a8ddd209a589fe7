#include "plugin/device/leased_stream.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "src/base/status_macros.h"
#include "src/core/cuda/context.h"
#include "src/core/cuda/errors.h"

namespace graphlease::plugin {
namespace {

constexpr char kLeaseName[] = "ONNX Runtime";

absl::Status CheckStreamDevice(cudaStream_t stream, int expected) {
  GL_ASSIGN_OR_RETURN(const cuda::Context context, cuda::Context::Of(stream));
  GL_ASSIGN_OR_RETURN(const auto device, context.QueryDevice());
  const int actual = device.ordinal;
  if (actual == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the stream belongs to device ", actual, " and the session to device ",
      expected, ": select the stream's device for the session"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<LeasedStream>> LeasedStream::Create(int device) {
  GL_ASSIGN_OR_RETURN(
      StreamLease lease,
      StreamLease::Create({.name = kLeaseName, .device = device}));
  const cudaStream_t handle = lease.stream();
  LeaseToken token = lease.token();
  return Open(handle, LeaseKind::kOwned, std::move(lease), std::move(token));
}

absl::StatusOr<std::shared_ptr<LeasedStream>> LeasedStream::Join(
    int device, cudaStream_t stream) {
  absl::StatusOr<LeaseToken> found = LeaseToken::Find(stream);
  if (found.ok()) {
    GL_RETURN_IF_ERROR(CheckStreamDevice(stream, device));
    return Open(stream, LeaseKind::kApplication, {}, *std::move(found));
  }
  if (!absl::IsNotFound(found.status())) return found.status();
  return Borrow(device, stream);
}

absl::StatusOr<std::shared_ptr<LeasedStream>> LeasedStream::Borrow(
    int device, cudaStream_t stream) {
  GL_ASSIGN_OR_RETURN(
      StreamLease lease,
      StreamLease::Borrow(stream, {.name = kLeaseName, .device = device}));
  LeaseToken token = lease.token();
  return Open(stream, LeaseKind::kBorrowed, std::move(lease), std::move(token));
}

absl::StatusOr<std::shared_ptr<LeasedStream>> LeasedStream::Open(
    cudaStream_t handle, LeaseKind kind, StreamLease lease, LeaseToken token) {
  std::shared_ptr<LeasedStream> stream(
      new LeasedStream(handle, kind, std::move(lease), std::move(token)));
  GL_ASSIGN_OR_RETURN(stream->copies_,
                      stream->OpenSession({.name = "ONNX Runtime copies"}));
  return stream;
}

LeasedStream::LeasedStream(cudaStream_t handle, LeaseKind kind,
                           StreamLease lease, LeaseToken token)
    : handle_(handle),
      kind_(kind),
      lease_(std::move(lease)),
      token_(std::move(token)) {}

LeasedStream::~LeasedStream() {
  if (copies_ != nullptr) copies_->Close().IgnoreError();
}

absl::Status LeasedStream::CheckOpen() {
  if (token_.valid()) return absl::OkStatus();
  // The closed session knows the reason.
  return copies_->RunEagerly([](Recorder& /*recorder*/) {});
}

absl::StatusOr<std::shared_ptr<Session>> LeasedStream::OpenSession(
    SessionOptions options) {
  // Other threads copy on this stream, and wait for the device, while a graph
  // is recorded.
  options.record_in_green_context = true;
  options.trust_bodies = true;
  GL_ASSIGN_OR_RETURN(Session opened,
                      Session::Create(token_, std::move(options)));
  auto session = std::make_shared<Session>(std::move(opened));
  timeline_->AddSession(session);
  return session;
}

absl::Status LeasedStream::KeepWithCallersGraph(
    absl::FunctionRef<absl::StatusOr<internal::Keepsake>()> make) {
  return internal::KeepWithCallersGraph(
      token_, reinterpret_cast<const void*>(&CheckStreamDevice), make);
}

absl::Status LeasedStream::Queue(
    absl::FunctionRef<absl::Status(Recorder&)> work) {
  return copies_->RunEagerly(
      [&](Recorder& recorder) { return work(recorder); });
}

absl::Status LeasedStream::QueueCopy(void* to, const void* from, size_t bytes) {
  return Queue([&](Recorder& recorder) {
    return GL_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault,
                   recorder.stream());
  });
}

}  // namespace graphlease::plugin

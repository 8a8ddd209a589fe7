// Embeds sentences with a BERT-like ONNX model, through the graphlease plugin,
// on a stream that this program owns and leases. It reads one line of token ids
// for each sentence; embeddings.py makes them with the model's tokenizer.

#define ORT_API_MANUAL_INIT

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <graphlease/graphlease.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace {

// The model's inputs, padded to the longest sentence.
struct Batch {
  size_t sentences = 0;
  size_t length = 0;
  std::vector<int64_t> ids, mask, types;
};

Batch ReadBatch(std::istream& input) {
  Batch batch;
  std::vector<std::vector<int64_t>> rows;
  for (std::string line; std::getline(input, line);) {
    std::istringstream ids(line);
    rows.emplace_back(std::istream_iterator<int64_t>(ids),
                      std::istream_iterator<int64_t>());
    if (!ids.eof() || rows.back().empty()) {
      throw std::runtime_error("not a line of token ids: '" + line + "'");
    }
    batch.length = std::max(batch.length, rows.back().size());
  }
  if (rows.empty()) throw std::runtime_error("no token ids on standard input");
  for (const std::vector<int64_t>& row : rows) {
    batch.ids.insert(batch.ids.end(), row.begin(), row.end());
    batch.mask.insert(batch.mask.end(), row.size(), 1);
    ++batch.sentences;
    for (std::vector<int64_t>* input_values :
         {&batch.ids, &batch.mask, &batch.types}) {
      input_values->resize(batch.sentences * batch.length);
    }
  }
  return batch;
}

// Opened at run time, so that the library in the Python package will do.
void LoadOnnxRuntime(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  const OrtApi* api =
      reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()->GetApi(
          ORT_API_VERSION);
  if (api == nullptr) throw std::runtime_error("ONNX Runtime is too old");
  Ort::InitApi(api);
}

// The provider finds the lease on `stream` and joins it.
Ort::Session OpenModel(Ort::Env& env, const char* model, cudaStream_t stream,
                       bool use_graphs) {
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (std::string_view(device.EpName()) != "GraphLeaseExecutionProvider") {
      continue;
    }
    Ort::KeyValuePairs provider;
    provider.Add("user_compute_stream",
                 std::to_string(reinterpret_cast<uintptr_t>(stream)).c_str());
    provider.Add("require_lease", "1");
    provider.Add("enable_cuda_graph", use_graphs ? "1" : "0");
    Ort::SessionOptions options;
    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    options.AppendExecutionProvider_V2(env, {device}, provider);
    return Ort::Session(env, model, options);
  }
  throw std::runtime_error("the plugin found no GPU");
}

// One vector for each token: [sentences, length, width].
Ort::Value Run(Ort::Session& session, Batch& batch) {
  const auto host =
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  const std::array<int64_t, 2> shape = {static_cast<int64_t>(batch.sentences),
                                        static_cast<int64_t>(batch.length)};
  const auto tensor = [&](std::vector<int64_t>& values) {
    return Ort::Value::CreateTensor(host, values.data(), values.size(),
                                    shape.data(), shape.size());
  };
  const std::array names = {"input_ids", "attention_mask", "token_type_ids"};
  const std::array inputs = {tensor(batch.ids), tensor(batch.mask),
                             tensor(batch.types)};
  const char* output = "last_hidden_state";
  return std::move(session.Run(Ort::RunOptions(nullptr), names.data(),
                               inputs.data(), inputs.size(), &output, 1)[0]);
}

double MedianMicroseconds(Ort::Session& session, Batch& batch) {
  std::vector<double> times(51);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    Run(session, batch);
    const auto elapsed = std::chrono::steady_clock::now() - start;
    time = std::chrono::duration<double, std::micro>(elapsed).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// A sentence's embedding is the mean of its tokens; a cosine needs only the
// sum.
void PrintSimilarities(const Ort::Value& tokens, const Batch& batch) {
  const size_t width = tokens.GetTensorTypeAndShapeInfo().GetShape()[2];
  const float* values = tokens.GetTensorData<float>();
  std::vector sums(batch.sentences, std::vector<double>(width));
  for (size_t i = 0; i < batch.mask.size() * width; ++i) {
    const size_t token = i / width;
    if (batch.mask[token]) sums[token / batch.length][i % width] += values[i];
  }
  const auto dot = [&](size_t a, size_t b) {
    return std::inner_product(sums[a].begin(), sums[a].end(), sums[b].begin(),
                              0.0);
  };
  std::printf("Cosine similarities\n");
  for (size_t a = 0; a < batch.sentences; ++a) {
    std::printf("%3zu |", a + 1);
    for (size_t b = 0; b < batch.sentences; ++b) {
      std::printf(" %6.3f", dot(a, b) / std::sqrt(dot(a, a) * dot(b, b)));
    }
    std::printf("\n");
  }
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void Embed(const char* plugin, const char* model, Batch batch) {
  Ort::Env env;
  // ONNX Runtime would take a relative path from its own folder.
  env.RegisterExecutionProviderLibrary("graphlease",
                                       std::filesystem::absolute(plugin));

  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  absl::StatusOr<graphlease::StreamLease> lease =
      graphlease::StreamLease::Borrow(stream, {.name = "embeddings"});
  Check(lease.status());

  Ort::Session eager = OpenModel(env, model, stream, /*use_graphs=*/false);
  Ort::Session replayed = OpenModel(env, model, stream, /*use_graphs=*/true);
  const double eager_time = MedianMicroseconds(eager, batch);
  const double replay_time = MedianMicroseconds(replayed, batch);
  PrintSimilarities(Run(replayed, batch), batch);
  std::printf(
      "\nMedian run of %zu x %zu tokens, copies from and to the host included\n"
      "  eager   %7.0f us\n  replay  %7.0f us\n",
      batch.sentences, batch.length, eager_time, replay_time);

  std::printf("\nTeardown, with both ONNX Runtime sessions still open\n");
  Check(lease->Release());
  std::printf("  released the lease: their GPU work is drained and closed\n");
  Check(cudaStreamDestroy(stream));
  std::cout << "  destroyed the stream: " << graphlease::ViolationCount()
            << " violations\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "Usage: embeddings LIBONNXRUNTIME PLUGIN MODEL < TOKEN_IDS\n";
    return 2;
  }
  LoadOnnxRuntime(argv[1]);
  Embed(argv[2], argv[3], ReadBatch(std::cin));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "embeddings: " << error.what() << '\n';
  return 1;
}

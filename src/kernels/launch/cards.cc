#include "src/kernels/launch/cards.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace graphlease::kernels {
namespace {

struct Card {
  const char* name;
  int architecture;
  int multiprocessors;
  size_t shared_kib;
};

constexpr Card kCards[] = {
    {"A100", 80, 108, 163},     {"A10", 86, 72, 99},
    {"A10G", 86, 80, 99},       {"RTX 3090", 86, 82, 99},
    {"L4", 89, 58, 99},         {"L40S", 89, 142, 99},
    {"RTX 4090", 89, 128, 99},  {"H100", 90, 132, 227},
    {"H200", 90, 132, 227},     {"B200", 100, 148, 227},
    {"RTX 5090", 120, 170, 99},
};

std::string Bare(std::string_view name) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(std::string(name)),
      {{"nvidia", ""}, {"geforce", ""}, {" ", ""}, {"-", ""}, {"_", ""}});
}

}  // namespace

absl::StatusOr<internal::DeviceTraits> CardNamed(std::string_view name) {
  std::string known;
  for (const Card& card : kCards) {
    if (Bare(card.name) == Bare(name)) {
      return internal::DeviceTraits{
          .architecture = card.architecture,
          .multiprocessors = card.multiprocessors,
          .max_shared_bytes_per_block = card.shared_kib << 10};
    }
    absl::StrAppend(&known, known.empty() ? "" : ", ", card.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "'", std::string(name), "' is not one of the known cards: ", known));
}

}  // namespace graphlease::kernels

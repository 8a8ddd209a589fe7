#include "src/core/session/graph_cache.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace graphlease::internal {
namespace {

// Recording and instantiating cost about as much as this many replays save.
constexpr int64_t kReplaysToPayBack = 4;
constexpr int64_t kMaxAdmissionToll = 64;
constexpr int kMaxSetbacks = 10;
// Keys that never repeat must not make the host's memory grow.
constexpr size_t kMaxKeysWithoutGraphs = 4096;

template <typename T>
void AppendBounded(std::vector<T>& items, T item, size_t bound) {
  if (items.size() >= bound) items.erase(items.begin());
  items.push_back(std::move(item));
}

size_t CountVariants(const GraphCache::Entry& entry, bool pinned) {
  return std::ranges::count(entry.variants, pinned,
                            &GraphCache::Variant::pinned);
}

}  // namespace

size_t GraphCache::KeyHash::operator()(const GraphKey& key) const {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  uint64_t hash = key.id();
  for (const int64_t extent : key.extents()) {
    hash = hash * kOddMultiplier + extent + 1;
  }
  return hash;
}

GraphCache::GraphCache(const SessionOptions& options)
    : eager_calls_(options.eager_calls),
      max_graphs_(options.max_cached_graphs),
      max_variants_(options.max_variants_per_key) {}

GraphCache::Entry* GraphCache::Find(const GraphKey& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

GraphCache::Entry& GraphCache::FindOrAdd(const GraphKey& key) {
  if (Entry* entry = Find(key)) {
    if (entry->variants.empty()) {
      keys_without_graphs_.splice(keys_without_graphs_.end(),
                                  keys_without_graphs_, entry->position);
    }
    return *entry;
  }
  while (keys_without_graphs_.size() >= kMaxKeysWithoutGraphs) {
    Evict(*keys_without_graphs_.front());
  }
  // Allocated first, so that a failure leaves the invariants whole.
  std::list<Entry*> position = {nullptr};
  auto& [stored_key, entry] = *entries_.try_emplace(key).first;
  entry.key = &stored_key;
  entry.position = position.begin();
  *entry.position = &entry;
  keys_without_graphs_.splice(keys_without_graphs_.end(), position);
  return entry;
}

GraphCache::Match GraphCache::Select(Entry& entry, const Call& call,
                                     Bindings bindings) {
  Match match;
  for (Variant& variant : entry.variants) {
    if (!variant.signature.HasArgumentsOf(call) ||
        !variant.executable->Suits(bindings)) {
      continue;
    }
    if (call.HasSameCallable(variant.signature.arguments))
      return {&variant, true};
    if (match.variant == nullptr) match.variant = &variant;
  }
  return match;
}

void GraphCache::Touch(Variant& variant) {
  std::list<Variant>& variants = variant.entry->variants;
  variants.splice(variants.begin(), variants,
                  std::ranges::find_if(variants, [&](const Variant& v) {
                    return &v == &variant;
                  }));
  if (!variant.pinned) {
    unpinned_.splice(unpinned_.end(), unpinned_, variant.position);
  }
}

GraphCache::History& GraphCache::HistoryOf(Entry& entry,
                                           const BodyId& body) const {
  const auto found = std::ranges::find(entry.histories, body, &History::body);
  if (found != entry.histories.end()) return *found;
  AppendBounded(entry.histories, History{.body = body}, max_variants_);
  return entry.histories.back();
}

std::optional<EagerReason> GraphCache::WhyNotRecord(Entry& entry,
                                                    const BodyId& body) {
  if (max_graphs_ == 0) return EagerReason::kRequested;
  History& history = HistoryOf(entry, body);
  if (history.pause > 0) {
    --history.pause;
    return EagerReason::kBackingOff;
  }
  const bool has_graph = std::ranges::any_of(
      entry.variants,
      [&](const Variant& v) { return v.signature.body == body; });
  const int64_t toll = unpinned_.size() >= max_graphs_ ? admission_toll_ : 0;
  if (has_graph || history.eager_calls >= eager_calls_ + toll) {
    return std::nullopt;
  }
  return history.eager_calls < eager_calls_ ? EagerReason::kWarmingUp
                                            : EagerReason::kCacheFull;
}

void GraphCache::NoteOvertaken(Entry& entry, const BodyId& body) {
  History& history = HistoryOf(entry, body);
  if (std::exchange(history.was_overtaken, true))
    history.setbacks = kMaxSetbacks;
}

void GraphCache::NoteSetback(Entry& entry, const BodyId& body) {
  History& history = HistoryOf(entry, body);
  history.setbacks = std::min(history.setbacks + 1, kMaxSetbacks);
  history.pause = (int64_t{1} << history.setbacks) - 1;
}

GraphCache::Variant* GraphCache::ChooseForUpdate(Entry& entry,
                                                 const Call& call) const {
  const bool has_room =
      CountVariants(entry, false) < std::min(max_variants_, max_graphs_) &&
      (unpinned_.size() < max_graphs_ || admission_toll_ == 0);
  const bool came_back = std::ranges::any_of(
      entry.displaced, [&](const Signature& s) { return s.Matches(call); });
  if (has_room && came_back) return nullptr;
  for (Variant& variant : std::views::reverse(entry.variants)) {
    if (!variant.pinned && variant.signature.body == call.body())
      return &variant;
  }
  return nullptr;
}

void GraphCache::NoteUpdate(Variant& variant, Signature signature, bool pin) {
  std::swap(variant.signature, signature);
  variant.was_replayed = false;
  variant.is_outdated = false;
  variant.patch_error = absl::OkStatus();
  variant.is_doubted = false;
  Touch(variant);
  if (!pin) {
    NoteDisplaced(*variant.entry, std::move(signature));
  } else if (!std::exchange(variant.pinned, true)) {
    unpinned_.erase(variant.position);
  }
}

void GraphCache::NoteDisplaced(Entry& entry, Signature signature) const {
  AppendBounded(entry.displaced, std::move(signature), max_variants_);
}

GraphCache::Variant& GraphCache::Add(Entry& entry, Signature signature,
                                     std::unique_ptr<Executable> executable,
                                     bool pin) {
  std::list<Variant*> position = {nullptr};
  const bool is_first = entry.variants.empty();
  entry.variants.push_front({.signature = std::move(signature),
                             .executable = std::move(executable),
                             .entry = &entry,
                             .pinned = pin});
  Variant& variant = entry.variants.front();
  ++graph_count_;
  if (is_first) {
    entry.parked_position.splice(entry.parked_position.end(),
                                 keys_without_graphs_, entry.position);
  }
  if (!pin) {
    variant.position = position.begin();
    *variant.position = &variant;
    unpinned_.splice(unpinned_.end(), position);
  }
  EvictSurplusVariant(entry, pin);
  if (unpinned_.size() > max_graphs_) EvictForBudget();
  return variant;
}

void GraphCache::EvictSurplusVariant(Entry& entry, bool pinned) {
  if (CountVariants(entry, pinned) <= max_variants_) return;
  Variant& victim = *std::ranges::find(
      entry.variants.rbegin(), entry.variants.rend(), pinned, &Variant::pinned);
  const bool wasted = !pinned && victim.replays < kReplaysToPayBack;
  const BodyId body = victim.signature.body;
  Discard(victim);
  ++evictions_;
  if (wasted) NoteSetback(entry, body);
}

void GraphCache::EvictForBudget() {
  Variant& victim = *unpinned_.front();
  admission_toll_ = victim.replays < kReplaysToPayBack
                        ? std::min(2 * admission_toll_ + 1, kMaxAdmissionToll)
                        : admission_toll_ / 2;
  // Its set-up is done, but it must pay the toll anew.
  for (History& history : victim.entry->histories) {
    history.eager_calls = std::min(history.eager_calls, eager_calls_);
  }
  Discard(victim);
  ++evictions_;
}

void GraphCache::Discard(Variant& variant) {
  Entry& entry = *variant.entry;
  if (!variant.pinned) unpinned_.erase(variant.position);
  entry.variants.remove_if([&](const Variant& v) { return &v == &variant; });
  --graph_count_;
  if (entry.variants.empty()) {
    entry.displaced.clear();
    keys_without_graphs_.splice(keys_without_graphs_.end(),
                                entry.parked_position);
  }
}

void GraphCache::Evict(Entry& entry) {
  evictions_ += std::ssize(entry.variants);
  while (!entry.variants.empty()) Discard(entry.variants.front());
  keys_without_graphs_.erase(entry.position);
  entries_.erase(entries_.find(*entry.key));
}

}  // namespace graphlease::internal

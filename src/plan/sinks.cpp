#include "plan/sinks.hpp"

#include "tuning/rounding.hpp"

namespace ricci {
namespace {

/// Nothing in a partial result is more strictly aligned.
constexpr int word_bytes = 8;

}  // namespace

int FoldSink::bytes() const {
  const int own = bytes_of(item);
  if (reducer == "logsumexp") return 2 * own;
  const bool has_integer = reducer == "argmin" || reducer == "argmax" || reducer == "scaled_prod";
  return has_integer ? static_cast<int>(round_up(own, word_bytes)) + word_bytes : own;
}

std::int64_t Sinks::stored_bytes() const {
  std::int64_t bytes = 0;
  for (const StoreSink& store : stores) bytes += store.bytes();
  return bytes;
}

std::int64_t Sinks::total_bytes() const {
  int alignment = 1;
  for (const FoldSink& fold : folds) alignment = std::max(alignment, std::min(fold.bytes(), word_bytes));
  std::int64_t bytes = 0;
  for (const FoldSink& fold : folds) bytes += round_up(fold.bytes(), alignment);
  return bytes;
}

}  // namespace ricci

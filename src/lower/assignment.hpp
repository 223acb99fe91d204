#pragma once

#include "lower/lowering.hpp"

namespace ricci {

/// A value for each point of the statement's loops, which are fixed, and where it goes.
struct Assignment {
  Statement statement;
  Stored target;
  bool speculative = false;  ///< see `Lowering`
  std::string_view purpose{};
};

void add_store(Nest& nest, const Lowering& lowering, const Assignment& assignment);
/// The indices of its loops, in order of the target's falling stride.
[[nodiscard]] std::vector<IndexId> outputs_by_stride(const Assignment& assignment);

/// Dense scratch memory with an axis for each index.
Stored add_storage(PlanBuilder& builder, DType type, const std::vector<IndexId>& indices);

}  // namespace ricci

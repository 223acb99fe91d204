#pragma once

#include <vector>

#include "ir/sizes.hpp"

namespace ricci {

/// Statements that run together, once for each step of some loop.
using Region = std::vector<const Statement*>;

/// An index of each statement of a region. They have one range, and iterations that differ in it share no element that
/// the region writes.
using Row = std::vector<IndexId>;

[[nodiscard]] bool is_written_in(const Region& region, ArrayId array);

/// Whether anything under `root` is a load of an array that the region writes.
[[nodiscard]] bool reads_targets(const Program& program, const Region& region, ExprId root);

/// In the order of the first statement's loops. `except` is never one.
[[nodiscard]] std::vector<Row> find_rows(const Program& program, Sizes& sizes, const Region& region,
                                         std::optional<IndexId> except = std::nullopt);

[[nodiscard]] bool is_row(const std::vector<Row>& rows, IndexId index);

}  // namespace ricci

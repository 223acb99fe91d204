#pragma once

#include "rewrite/chains/definitions.hpp"

namespace ricci::chains {

/// A reduction along the rows of a table of scores, with the formulas of such tables in place of their loads:
/// `outside * reducer[column](weight * values if filter)`, and then the same reducer over `rest`.
struct RowFold {
  Reducer reducer = Reducer::sum;
  std::vector<IndexId> batch{};
  IndexId row{};
  IndexId column{};  ///< its range is fixed
  std::optional<IndexId> width{};
  std::vector<IndexId> rest{};  ///< of the batch, or the row
  ExprId weight{};
  ExprId filter{};
  std::optional<ExprId> values{};
  std::optional<ExprId> outside{};
  Reads reads = Reads::safe;
  std::set<ArrayId> tables{};  ///< with scores, that it no longer reads
};

[[nodiscard]] std::optional<RowFold> as_row_fold(PlanBuilder& builder, Definitions& definitions, ExprId reduction,
                                                 Reads reads);

}  // namespace ricci::chains

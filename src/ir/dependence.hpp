#pragma once

#include <vector>

#include "ir/uses.hpp"

namespace ricci {

/// The statement's loads of its own target, other than at the position that it is writing.
[[nodiscard]] std::vector<Use> reads_elsewhere(const Program& program, const Statement& statement);

/// In its other iteration, `writer` writes the element at `subscripts`, taken in the one iteration.
[[nodiscard]] Claim writes(Prover& prover, const Statement& writer, const std::vector<ExprId>& subscripts);

/// In its other iteration, `writer` writes the element that `read` reads in the one iteration.
[[nodiscard]] Claim feeds(Prover& prover, const Program& program, const Statement& writer, const Use& read);

/// The other iteration's value of this loop's index comes later than the one iteration's.
[[nodiscard]] Claim comes_later(Prover& prover, const Program& program, const Loop& loop);

/// The other iteration comes later in these loops.
[[nodiscard]] Claim comes_later(Prover& prover, const Program& program, const std::vector<Loop>& loops);

[[nodiscard]] Claim agree_on(Prover& prover, const std::vector<Loop>& loops);

/// The indices for which iterations that differ in them touch no element that the other writes, given that they agree
/// on `outer`. Such an index can run in parallel, at any depth inside `outer`.
[[nodiscard]] std::vector<IndexId> independent_indices(const Program& program, const Statement& statement,
                                                       const std::vector<Loop>& outer = {}, Sizes* sizes = nullptr);

}  // namespace ricci

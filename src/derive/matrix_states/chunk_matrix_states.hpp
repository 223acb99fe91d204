#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Takes each recurrence `S = gate * S + key * value` of a matrix in chunks: what a sum along one of its sides reads
/// becomes matrix products, and only the chunks' states are scanned. A gradient's recurrence has the same form.
/// Branches take the program's own steps where the products are doubtful. None if the program would stay as it is.
[[nodiscard]] std::optional<Program> chunk_matrix_states(const SizedProgram& given);

/// Before a gradient: spells the blocks that this would take as statements, whose gradients it takes too.
[[nodiscard]] std::optional<Program> unroll_matrix_states(const SizedProgram& given);

}  // namespace ricci

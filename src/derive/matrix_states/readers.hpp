#pragma once

#include "derive/matrix_states/state.hpp"
#include "ir/tree.hpp"

namespace ricci::matrix_states {

/// By the positions of their statements.
using States = std::map<std::size_t, MatrixState>;

struct Chunked {
  Items items;
  bool divides = false;  ///< by a gate, which would magnify the error of rounded factors
};

/// The items without the states' tables. None unless all that reads those is a sum along a side, or reads the last
/// step.
[[nodiscard]] std::optional<Chunked> read_in_chunks(ProgramBuilder& builder, const Items& items, const States& states,
                                                    bool rounds_factors);

}  // namespace ricci::matrix_states

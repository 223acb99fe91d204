#pragma once

#include "plan/plan.hpp"

// What keeps data in a CPU's caches from one launch to the next. Both follow from the launches' `patterns`.

namespace ricci {

/// Moves a scratch buffer into the one that its last reader starts to write, if that reads each element just before it
/// would overwrite it.
void merge_in_place(Plan& plan);

/// Interleaves the tasks of two recurrences over the same rows, if no row of one touches what another row of the other
/// writes. No two buffers may share memory.
void interleave_recurrences(Plan& plan, const Tuning& tuning);

}  // namespace ricci

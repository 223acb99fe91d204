#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Cuts a gradient's steps into chunks, so that it stores their history for one chunk at a time, and the state that
/// enters each: about twice the root of the steps in all, or less work and more memory while that stays within
/// `budget::history_share`. None unless it has a reverse sweep with a history that nothing else needs.
[[nodiscard]] std::optional<Program> in_chunks(const SizedProgram& given);

}  // namespace ricci

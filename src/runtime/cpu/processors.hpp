#pragma once

#include <cstdint>

namespace ricci {

/// RICCI_THREADS, or else the processors that this process may use and that its control group pays for.
[[nodiscard]] std::int64_t thread_count();

/// Whether they have the instructions that kernels/cpu/tile_products.hpp uses.
[[nodiscard]] bool multiplies_bfloat16();

/// For a thread that ricci has started, which is otherwise bound wherever OpenMP has bound the one that started it.
void use_all_processors();

/// Moves the calling thread to any other processor that it may use, and does not bind it there.
void leave_processor(int processor);

}  // namespace ricci

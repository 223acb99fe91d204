#pragma once

#include <cstddef>

namespace emulator {

struct Launch {
  void (*kernel)(const void*);
  const void* arguments;
  int blocks;
  int threads;
  std::size_t shared_bytes;
};

/// Runs each thread as a fiber. Blocks start in a shuffled order, a few are resident at once, and their threads are
/// interleaved by a seeded generator. Returns null, or what went wrong.
const char* run(const Launch& launch);

}  // namespace emulator

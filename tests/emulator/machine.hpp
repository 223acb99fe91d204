#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>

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

inline std::int64_t setting(const char* name, std::int64_t usual) {
  const char* const value = std::getenv(name);
  return value == nullptr ? usual : std::strtoll(value, nullptr, 10);
}

}  // namespace emulator

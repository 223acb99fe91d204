#include "machine.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <list>
#include <numeric>
#include <random>
#include <vector>

namespace emulator {
namespace {

constexpr int warp_size = 32;
constexpr std::size_t resident_blocks = 5;

/// For the compiler's own setjmp.
using Place = std::array<void*, 5>;

struct Block;

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
  int group;
};

struct Fiber {
  Place place;
  std::vector<Copy> copies;  ///< each takes place as late as it may
  int group = 0;
  Block* block = nullptr;
  int number = 0;
};

struct Barrier {
  int expected = 0;
  std::vector<Fiber*> waiting;
};

struct Warp {
  Barrier barrier;
  std::array<std::array<unsigned, warp_size>, 2> words{};  ///< a lane can be at most one exchange ahead of another
  int exchanges = 0;
};

struct Block {
  int number = 0;
  Barrier barrier;
  std::array<bool, 2> votes{};  ///< as with a warp's words
  int syncs = 0;
  std::vector<Warp> warps;
  std::vector<std::max_align_t> shared;
};

struct Machine {
  Launch launch{};
  const char* failure = nullptr;
  std::minstd_rand random{1};
  Place scheduler{};
  Fiber* current = nullptr;
  std::vector<Fiber*> runnable;
  std::vector<Fiber*> idle;
  std::list<Block> blocks;
};

Machine machine;

/// Unlike swapcontext, this makes no system call; unlike the C library's longjmp, the thread sanitizer leaves it alone.
[[noreturn, gnu::noinline]] void jump(Place& place) { __builtin_longjmp(place.data(), 1); }

void suspend() {
  if (__builtin_setjmp(machine.current->place.data()) == 0) jump(machine.scheduler);
}

void resume(Fiber* fiber) {
  machine.current = fiber;
  if (__builtin_setjmp(machine.scheduler.data()) == 0) jump(fiber->place);
}

bool release_if_full(Barrier& barrier) {
  if (static_cast<int>(barrier.waiting.size()) < barrier.expected) return false;
  machine.runnable.insert(machine.runnable.end(), barrier.waiting.begin(), barrier.waiting.end());
  barrier.waiting.clear();
  return true;
}

[[noreturn]] void serve() {
  for (;;) {
    machine.idle.push_back(machine.current);
    suspend();
    machine.launch.kernel(machine.launch.arguments);
    // A block's barrier does not wait for threads that have ended. A warp's does, as its mask names every lane.
    Block& block = *machine.current->block;
    if (--block.barrier.expected > 0) release_if_full(block.barrier);
  }
}

void add_fiber() {
  constexpr std::size_t stack_bytes = 1 << 20;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {
      mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0), 0,
      stack_bytes};
  makecontext(&context, serve, 0);
  machine.current = new Fiber;
  if (__builtin_setjmp(machine.scheduler.data()) == 0) setcontext(&context);
}

void start_block(int number) {
  const int threads = machine.launch.threads;
  Block& block = machine.blocks.emplace_back();
  block.number = number;
  block.barrier.expected = threads;
  block.warps.resize((threads + warp_size - 1) / warp_size, {{warp_size, {}}, {}, 0});
  block.shared.resize(machine.launch.shared_bytes / sizeof(std::max_align_t) + 1);
  std::fill_n(reinterpret_cast<unsigned char*>(block.shared.data()), machine.launch.shared_bytes, 0xFF);
  for (int thread = 0; thread < threads; ++thread) {
    if (machine.idle.empty()) add_fiber();
    Fiber* const fiber = machine.idle.back();
    machine.idle.pop_back();
    fiber->block = &block;
    fiber->number = thread;
    fiber->copies.clear();
    machine.runnable.push_back(fiber);
  }
}

void fail(const char* why) {
  machine.failure = why;
  suspend();
}

}  // namespace

const char* run(const Launch& launch) {
  constexpr std::int64_t most_turns_without_progress = 200'000'000;
  machine.launch = launch;
  machine.failure = nullptr;
  machine.runnable.clear();
  machine.blocks.clear();
  std::vector<int> pending(launch.blocks);
  std::iota(pending.begin(), pending.end(), 0);
  std::shuffle(pending.begin(), pending.end(), machine.random);
  for (std::int64_t turns = 0; machine.failure == nullptr; ++turns) {
    if (machine.blocks.remove_if([](const Block& block) { return block.barrier.expected == 0; }) > 0) turns = 0;
    for (; !pending.empty() && machine.blocks.size() < resident_blocks; pending.pop_back()) start_block(pending.back());
    if (machine.blocks.empty()) break;
    if (machine.runnable.empty()) return "threads wait at a barrier that others never reach";
    if (turns > most_turns_without_progress) return "threads spin for something that never happens";
    std::swap(machine.runnable[machine.random() % machine.runnable.size()], machine.runnable.back());
    Fiber* const next = machine.runnable.back();
    machine.runnable.pop_back();
    resume(next);
  }
  return machine.failure;
}

extern "C" {

int emulated_position(int which) {
  return which == 0 ? machine.current->number : which == 1 ? machine.current->block->number : machine.launch.blocks;
}

void* emulated_shared_memory(unsigned long bytes) {
  if (bytes > machine.launch.shared_bytes) fail("a kernel needs more shared memory than its launch has");
  return machine.current->block->shared.data();
}

void emulated_yield() {
  machine.runnable.push_back(machine.current);
  suspend();
}

bool emulated_sync_block(bool vote) {
  Block& block = *machine.current->block;
  bool& any = block.votes[block.syncs % 2];
  any = vote || (any && !block.barrier.waiting.empty());
  block.barrier.waiting.push_back(machine.current);
  if (release_if_full(block.barrier)) ++block.syncs;
  suspend();
  return any;
}

void emulated_copy_soon(void* to, const void* from, unsigned long bytes) {
  std::memset(to, 0xFF, bytes);
  machine.current->copies.push_back({to, from, bytes, machine.current->group});
}

void emulated_end_copy_group() { ++machine.current->group; }

void emulated_await_copy_groups(int pending) {
  std::erase_if(machine.current->copies, [&](const Copy& copy) {
    const bool due = copy.group < machine.current->group - pending;
    if (due) std::memcpy(copy.to, copy.from, copy.bytes);
    return due;
  });
}

const unsigned* emulated_exchange(unsigned word) {
  Warp& warp = machine.current->block->warps[machine.current->number / warp_size];
  auto& words = warp.words[warp.exchanges % 2];
  words[machine.current->number % warp_size] = word;
  warp.barrier.waiting.push_back(machine.current);
  if (release_if_full(warp.barrier)) ++warp.exchanges;
  suspend();
  return words.data();
}

void emulated_require_aligned(const void* address, unsigned long bytes) {
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) fail("a vector access is misaligned");
}
}

}  // namespace emulator

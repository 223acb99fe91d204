#include "runtime/cpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace ricci {
namespace {

struct Block {
  void* memory;
  std::size_t bytes;
};

/// Faulting in a fresh result takes about as long as computing it, so a few freed blocks are kept. The system may take
/// their pages back whenever it needs them. The lock is only ever tried, so a fork cannot leave anyone waiting for it.
class Spares {
 public:
  Spares() { blocks_.reserve(most_blocks + 1); }  // so that freeing memory needs none

  void* take(std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    const auto found =
        std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& block) { return block.bytes == bytes; });
    if (found == blocks_.rend()) return nullptr;
    void* const memory = found->memory;
    blocks_.erase(std::next(found).base());
    total_ -= bytes;
    return memory;
  }

  void give(Block block) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || block.bytes > most_bytes) return std::free(block.memory);
    madvise(block.memory, block.bytes, MADV_FREE);
    blocks_.push_back(block);
    for (total_ += block.bytes; total_ > most_bytes || blocks_.size() > most_blocks; blocks_.erase(blocks_.begin())) {
      total_ -= blocks_.front().bytes;
      std::free(blocks_.front().memory);
    }
  }

  void release() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    for (const Block& block : blocks_) std::free(block.memory);
    blocks_.clear();
    total_ = 0;
  }

 private:
  static constexpr std::size_t most_bytes = std::size_t{512} << 20;
  static constexpr std::size_t most_blocks = 8;

  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::size_t total_ = 0;
};

Spares& spares() {
  static auto* const instance = new Spares;  // arrays may be freed after static objects are
  return *instance;
}

}  // namespace

void advise_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t page = large_allocation_bytes;
  if (std::align(page, page, memory, bytes) != nullptr) madvise(memory, bytes / page * page, MADV_HUGEPAGE);
}

std::shared_ptr<void> allocate_host(std::size_t bytes) {
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  const bool large = bytes >= large_allocation_bytes;
  const std::size_t alignment = large ? large_allocation_bytes : 64;
  const std::size_t rounded = (std::max<std::size_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  void* memory = large ? spares().take(rounded) : nullptr;
  if (memory == nullptr) {
    memory = std::aligned_alloc(alignment, rounded);
    if (memory == nullptr) {
      // Spare blocks count against a limit on address space.
      spares().release();
      memory = std::aligned_alloc(alignment, rounded);
    }
    if (memory == nullptr) throw std::bad_alloc();
    if (!large) return {memory, std::free};
    advise_huge_pages(memory, rounded);
  }
  return {memory, [rounded](void* freed) { spares().give({freed, rounded}); }};
}

}  // namespace ricci

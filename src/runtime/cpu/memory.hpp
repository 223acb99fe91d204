#pragma once

#include <memory>

namespace ricci {

/// From this size, memory comes in huge pages, and is kept for reuse when it is freed.
inline constexpr std::size_t large_allocation_bytes = std::size_t{2} << 20;

/// Aligned to a cache line. Throws `std::bad_alloc`.
[[nodiscard]] std::shared_ptr<void> allocate_host(std::size_t bytes);

/// Asks for huge pages, which take fewer page faults, if the memory is large.
void advise_huge_pages(void* memory, std::size_t bytes);

}  // namespace ricci

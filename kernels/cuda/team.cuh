#pragma once

#include "kernels/common/entries.hpp"
#include "kernels/cuda/warp.cuh"

namespace ricci::kernel::entries {

/// The `Body::group` threads that order one row, and its entries in shared memory.
template <class Body>
class Team {
 public:
  using Entry = typename Code<Body>::Scalar;
  static constexpr int rows = Body::threads / Body::group;  ///< of a block

  /// Neighbouring threads have neighbouring rows if `is_across`, and otherwise one row.
  RICCI_FN Team(const Body& body, bool is_across)
      : member(is_across ? thread_number() / rows : thread_number() % Body::group),
        body_(body),
        shared_(shared_memory<Shared>(rows)[slot(is_across)]),
        exists_(number(is_across) < count_points<0, Body::outer_rank>(body)),
        row_(row_at(body, exists_ ? number(is_across) : 0)) {}

  /// A gap after every 16 keeps threads that each have a run of entries out of each other's banks.
  RICCI_FN Entry& operator[](u32 position) const { return shared_.entries[position + position / 16]; }
  RICCI_FN u32& length() const { return shared_.length; }

  /// The position must be in the row.
  RICCI_FN Entry read(typename Body::Index position, u32& length) const {
    const auto at = moved<Body::rank - 1>(row_, position);
    return Code<Body>::read(body_, at, body_.template fetch<1>(at), length);
  }

  /// Gives the row's outputs its `kept` least entries, which are in order.
  RICCI_FN void take(u32 kept) const {
    const auto entry_at = [this](u32 position) { return (*this)[position]; };
    for (i64 k = member; exists_ && k < body_.schedule.outputs; k += Body::group)
      body_.take(Phase<0>{}, row_,
                 Sorted<Body, decltype(entry_at)>{k, length(), u32(row_items(body_)), kept, entry_at});
  }

  const int member;

 private:
  struct Shared {
    Entry entries[Body::capacity + (Body::capacity - 1) / 16];
    u32 length;
  };

  RICCI_FN static int slot(bool is_across) {
    return is_across ? thread_number() % rows : thread_number() / Body::group;
  }
  RICCI_FN static i64 number(bool is_across) { return i64{block_number()} * rows + slot(is_across); }

  const Body& body_;
  Shared& shared_;
  bool exists_;
  typename Body::Point row_;
};

}  // namespace ricci::kernel::entries

#pragma once

#include "kernels/common/algebra.hpp"
#include "kernels/common/points.hpp"

// A row is cut into stretches, which take the user's own steps side by side. The state that enters one is either what
// summaries have given it, or a guess that earlier steps have warmed up. A stretch counts only if that state meets the
// one that leaves the stretch before: a guess bit for bit, so that the results are the loop's, and what summaries of
// floats give to within the loop's own rounding. `finish` runs the rest again in order, and then the row's last steps.
//
// That rounding is harmless only while no step amplifies it. In a row where one does, all must meet bit for bit.
//
// A step that fails only says so, and reads 0. That counts once `finish` has met it too.

namespace ricci::kernel::stretches {

template <class Body>
struct Record {
  typename Body::Snapshot entering;
  typename Body::Snapshot leaving;
  bool is_suspect;  ///< it has failed, or has not run
};

/// The stretches of one row. Its last steps count as one more.
template <class Body>
class Row {
 public:
  using Snapshot = typename Body::Snapshot;
  static_assert(sizeof(Record<Body>) <= Body::record_bytes);

  RICCI_FN Row(const Body& body, i64 number)
      : records(static_cast<Record<Body>*>(body.schedule.records) + number * body.schedule.count),
        body_(body),
        number_(number) {
    locate<0, Body::rank - 1>(body, typename Body::Index(number), at);
  }

  RICCI_FN i64 begin_of(i64 stretch) const {
    const Schedule& schedule = body_.schedule;
    if (stretch > schedule.count) return body_.extent[Body::rank - 1];
    const u32 span = u32(stretch) / u32(schedule.span);
    return lesser(span * schedule.span_steps + (stretch - span * schedule.span) * schedule.length, schedule.covered);
  }

  RICCI_FN static bool are_same(const Snapshot& a, const Snapshot& b) {
    return Body::all_values(a, b, b, [](auto one, auto other, auto /*again*/) { return has_same_bits(one, other); });
  }

  RICCI_FN bool amplifies() const { return Body::watches && load_relaxed(body_.schedule.amplifies + number_); }

  /// Whether the steps that have led to this state have failed. Notes if they have amplified errors.
  template <class State>
  RICCI_FN bool has_failed(const State& state, int slot) const {
    if (Body::watches && Body::has_failed(state, slot)) store_relaxed(body_.schedule.amplifies + number_, true);
    return !Body::watches && Body::has_failed(state, slot);
  }

  /// Whether a stretch but the first may follow this state.
  RICCI_FN bool meets(const Snapshot& leaving, i64 stretch) const {
    if constexpr (Body::is_exact) {
      return are_same(leaving, records[stretch].entering);
    } else {
      if (amplifies()) return are_same(leaving, records[stretch].entering);
      const i64 units = body_.schedule.length > 1024 ? body_.schedule.length : 1024;
      return Body::all_values(
          leaving, records[stretch].entering, records[stretch - 1].entering, [&](auto a, auto b, auto earlier) {
            // A value that is passing through 0 has the rounding errors of its neighbours.
            const auto gap = op::fabs(a - b);
            return is_near(a, b, units) ||
                   (16 * gap < op::fabs(a) && is_near(earlier, earlier + gap, 64) && op::isfinite(earlier));
          });
    }
  }

  RICCI_FN bool is_doubted(i64 stretch) const {
    return records[stretch].is_suspect | (stretch > 0 && !meets(records[stretch - 1].leaving, stretch));
  }

  /// Runs a doubted stretch again, and those after it until one is met, whose number it returns. All before it must
  /// count; if they no longer do, it returns 0. `walk(begin, end, state)` takes steps, from a `recall`.
  template <class Walk>
  RICCI_FN i64 repair(i64 stretch, Walk walk) const {
    const i64 count = body_.schedule.count;
    typename Body::template State<1> state;
    Body::restore(stretch == 0 ? records[0].entering : records[stretch - 1].leaving, state, 0);
    // A look at a record waits for memory, so a long way has few.
    for (i64 taken = 1;; taken = lesser(2 * taken, i64{16})) {
      const i64 end = lesser(stretch + taken, count + 1);
      walk(begin_of(stretch), begin_of(end), state);
      const bool has_amplified = amplifies();
      if (has_failed(state, 0)) store_relaxed(body_.schedule.has_failed, true);
      if (amplifies() != has_amplified) return 0;
      if ((stretch = end) > count) return stretch;
      if (stretch < count && !records[stretch].is_suspect && meets(Body::save(state, 0), stretch)) break;
    }
    records[stretch - 1].leaving = Body::save(state, 0);
    return stretch;
  }

  typename Body::Point at{};
  Record<Body>* records;

 private:
  const Body& body_;
  i64 number_;
};

}  // namespace ricci::kernel::stretches

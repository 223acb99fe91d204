#pragma once

#include "kernels/common/tile.hpp"

// A task's sums of bfloat16 products, by AMX's instruction for matrices, or else by AVX-512's for two depths at once.
// Totals beyond a tile's last row or column get any value.

#ifdef __AVX512BF16__
#include "kernels/cpu/tile_panels.hpp"

namespace ricci::kernel::tile {

/// Adds a chunk's products to `Body::height` by `Body::width` totals.
template <class Body>
struct VectorUnit {
  static constexpr int height = Body::height;
  static constexpr int width = Body::width;
  static constexpr int group = width;
  static constexpr bool holds_rows = false;  ///< in the first cache, while the columns pass

  template <class Rows, class Columns, class Totals>
  RICCI_APART static void add(const u32* rows, const u32* columns, i64 pairs, bool is_first, Totals* totals,
                              int column) {
    using Vector = Block<u32, square>::Vector;
    Vector held[height][width / square];
    const auto for_each = [&](auto visit) RICCI_INLINE {
      RICCI_UNROLL_SHORT
      for (int m = 0; m < height; ++m) {
        RICCI_UNROLL_SHORT
        for (int n = 0; n < width / square; ++n) visit(held[m][n], m, n * square);
      }
    };
    for_each([&](Vector& own, int m, int n)
                 RICCI_INLINE { own = is_first ? Vector{} : from_bytes<Vector>(totals[m].values + column + n); });
    RICCI_NO_UNROLL
    for (i64 pair = 0; pair < pairs; ++pair) {
      for_each([&](Vector& own, int m, int n) RICCI_INLINE {
        const auto across = from_bytes<Vector>(columns + pair * width + n);
        const Vector down = Vector{} + rows[m * Rows::pitch + pair];
        Vector total = own;
        asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(across), "v"(down));
        own = total;
      });
    }
    for_each([&](Vector own, int m, int n)
                 RICCI_INLINE { __builtin_memcpy(totals[m].values + column + n, &own, sizeof own); });
  }
};

#if defined(__linux__) && (defined(__AMX_BF16__) || defined(__AMXBF16__))  // the second is Clang 14's
#define RICCI_HAS_AMX
/// The same for two by two of AMX's registers, each of which is a square of words.
class MatrixUnit {
 public:
  static constexpr int height = 2 * square;
  static constexpr int width = 2 * square;
  static constexpr int group = square;
  static constexpr bool holds_rows = true;

  /// Linux saves those registers only for a process that has asked it to, and may refuse.
  static bool is_allowed() {
    static int answer = 0;
    if (load_relaxed(&answer) == 0) {
      constexpr long arch_prctl = 158;
      constexpr long request_permission = 0x1023;
      constexpr long tile_data = 18;
      long status = arch_prctl;
      asm volatile("syscall" : "+a"(status) : "D"(request_permission), "S"(tile_data) : "rcx", "r11", "memory");
      store_relaxed(&answer, status == 0 ? 1 : -1);
    }
    return load_relaxed(&answer) > 0;
  }

  /// No poll may come between this and the destructor, as it may run code that has its own use for the registers.
  RICCI_FN MatrixUnit() {
    struct alignas(64) Configuration {
      u8 palette[16] = {1};
      u16 row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      u8 rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration squares{};
    asm volatile("ldtilecfg %0" ::"m"(squares));
  }
  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;
  RICCI_FN ~MatrixUnit() { asm volatile("tilerelease"); }

  template <class Rows, class Columns, class Totals>
  RICCI_FN static void add(const u32* rows, const u32* columns, i64 pairs, bool is_first, Totals* totals, int column) {
    const auto for_each_total = [&](auto visit) RICCI_INLINE {
      visit(Phase<0>{}, totals[0].values + column);
      visit(Phase<1>{}, totals[0].values + column + square);
      visit(Phase<2>{}, totals[square].values + column);
      visit(Phase<3>{}, totals[square].values + column + square);
    };
    for_each_total([&](auto own, const f32* first)
                       RICCI_INLINE { is_first ? clear<own.number>() : load<own.number>(first, sizeof(Totals)); });
    for (i64 pair = 0; pair < pairs; pair += square) {
      load<4>(rows + pair, 4 * Rows::pitch);
      load<6, true>(columns + pair * group, 4 * group);
      multiply<0, 4, 6>();
      load<7, true>(columns + (Columns::pairs + pair) * group, 4 * group);
      multiply<1, 4, 7>();
      load<5>(rows + square * Rows::pitch + pair, 4 * Rows::pitch);
      multiply<2, 5, 6>();
      multiply<3, 5, 7>();
    }
    for_each_total([&](auto own, f32* first) RICCI_INLINE { store<own.number>(first, sizeof(Totals)); });
  }

 private:
  template <int To>
  RICCI_FN static void clear() {
    asm volatile("tilezero %%tmm%c0" ::"i"(To));
  }
  /// What `Passes` does not displace the rest from the first cache.
  template <int To, bool Passes = false>
  RICCI_FN static void load(const void* first, i64 stride_bytes) {
    if constexpr (Passes) {
      asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(first), "r"(stride_bytes), "i"(To) : "memory");
    } else {
      asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(first), "r"(stride_bytes), "i"(To) : "memory");
    }
  }
  template <int From>
  RICCI_FN static void store(void* first, i64 stride_bytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(first), "r"(stride_bytes), "i"(From) : "memory");
  }
  template <int Totals, int Rows, int Columns>
  RICCI_FN static void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Totals), "i"(Rows), "i"(Columns));
  }
};
#endif

template <class Unit, class Body, class Totals>
RICCI_APART bool multiply_with(const Body body, const Tile<Body>& tile, Span<i64> span, Totals* totals) {
  using Rows = Panel<Body, 0, Body::task_rows>;
  using Columns = Panel<Body, 1, Body::task_columns, Unit::group>;
  static_assert(Body::task_rows % Unit::height == 0 && Body::task_columns % Unit::width == 0);
  Rows rows;
  Columns columns;
  const int down = int(tile.rows.end - tile.rows.begin + Unit::height - 1) / Unit::height;
  const int across = int(span.end - span.begin + Unit::width - 1) / Unit::width;
  const Span<i64> depths = depths_with_items(tile, span, 2 * square);
  for (i64 deep = depths.begin; deep < depths.end; deep += Rows::chunk) {
    const Span<i64> depth{deep, lesser(deep + Rows::chunk, depths.end)};
    if (!rows.stage(body, tile, tile.rows, depth) || !columns.stage(body, tile, span, depth)) return false;
    const Unit unit;
    for (int k = 0; k < down * across; ++k) {
      const int row = (Unit::holds_rows ? k / across : k % down) * Unit::height;
      const int column = (Unit::holds_rows ? k % across : k / down) * Unit::width;
      unit.template add<Rows, Columns>(rows.word(row, 0), columns.word(column, 0), (depth.end - deep + 1) / 2,
                                       deep == depths.begin, totals + row, column);
    }
  }
  return true;
}

/// Sets each row's totals for these columns, and returns true; or leaves them to the pairs.
template <class Body, class Totals>
RICCI_FN bool multiply(const Body& body, const Tile<Body>& tile, Span<i64> span, Totals* totals) {
#ifdef RICCI_HAS_AMX
  if (!MatrixUnit::is_allowed() || !multiply_with<MatrixUnit>(body, tile, span, totals)) return false;
#else
  if (!multiply_with<VectorUnit<Body> >(body, tile, span, totals)) return false;
#endif
  for (i64 row = tile.rows.begin; row < tile.rows.end; ++row) {
    const auto clear_run = [&](const auto& first, i64 column, i64 length) RICCI_INLINE {
      for (i64 k = 0; k < length; ++k) {
        if (!body.factor(Phase<2>{}, moved<Body::depth_dim - 1>(first, k)))
          totals[row - tile.rows.begin].set(column - span.begin + k, Body::Inner::none());
      }
    };
    for_each_run<Body::column_dim, Body::depth_dim>(body, tile.point(row, 0), span.begin, span.end, span.end,
                                                    clear_run);
  }
  return true;
}

}  // namespace ricci::kernel::tile
#endif

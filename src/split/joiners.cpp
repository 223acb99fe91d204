#include "split/joiners.hpp"

#include "ir/text.hpp"
#include "split/partials.hpp"

namespace ricci::split {
namespace {

/// Writes the rows' indices for `@`, and the state's type for `$`.
std::string filled(Joined joined, std::string_view text) {
  std::string rows;
  for (std::size_t k = 0; k < joined.rows; ++k) rows += concat(", r", k);
  return join(text, "", [&](char c) { return c == '@'   ? rows
                                             : c == '$' ? concat(name_of(joined.type))
                                                        : concat(c); }) +
         "\nreturn next, doubt";
}

/// Less than half a unit in the last place of the largest float; or where integers wrap, or leave float64.
std::string safe_size(DType type) {
  if (is_integer(type)) return concat("2.0 ** ", std::min(8 * bytes_of(type) - 1, 53));
  return component_of(type) == DType::float32 ? "1e30" : "1e290";
}

}  // namespace

std::string linear_joiner(Joined joined) {
  const std::string_view wide = name_of(widest(kind_of(joined.type)));
  const std::string next =
      concat("share[j@] = sum[k](scale[j, k@] * ", wide, "(state[k@]))\n", "total[j@] = ", wide,
             "(offset[j@]); total[j@] += scale[j, k@] * ", wide, "(state[k@])\n", "next[j@] = $(total[j@])\n");
  if (!is_inexact(joined.type)) return filled(joined, next + "doubt = False");
  return filled(joined, concat(next, "huge = ", safe_size(joined.type), R"(
size[0@] = sum[k](float64(abs(state[k@])))
overflows[j@] = not (isfinite(next[j@]) and bounds[0@] * size[0@] < huge)
cancels[j@] = bounds[3@] > 100 or (bounds[0@] > 2 and abs(next[j@]) < 1e-3 * abs(share[j@]))
regrows[0@] = bounds[2@] > 1 and size[0@] > 0 and bounds[1@] * min(size[0@], 1) < 1 / huge
matters[j@] = offset[j@] == 0 or size[0@] > 1e30 or abs(share[j@]) > 1e-9 * abs(offset[j@])
doubt = any[j@](overflows[j@] or cancels[j@] or (regrows[0@] and matters[j@])))"));
}

std::string associative_joiner(Joined joined, Op op) {
  return filled(joined,
                concat("next[j@] = (", spelled(op, "state[j@]", "offset[j@]"), ") if flags[0@] else offset[j@]\n",
                       "doubt = any[j@](flags[1@] or (flags[2@] and isnan(state[j@])))"));
}

std::string clamped_joiner(Joined joined) {
  return filled(joined,
                concat("next[j@] = $(min(max(float64(state[j@]) + clamp[0@], clamp[1@]), clamp[2@]))\n",
                       "doubt = any[j@](not abs(float64(state[j@])) + clamp[3@] < ", safe_size(joined.type), ")"));
}

}  // namespace ricci::split

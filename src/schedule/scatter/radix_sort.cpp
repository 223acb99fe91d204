#include "schedule/scatter/radix_sort.hpp"

#include <bit>

#include "lower/nest.hpp"
#include "schedule/scatter/scratch_statements.hpp"

namespace ricci {
namespace {

Sorted sort_by_digit(PlanBuilder& builder, ArrayId keys, std::optional<ArrayId> order, int shift, int bits) {
  ProgramBuilder& terms = builder.terms;
  const auto add_array = [&](DType type, std::int64_t length) {
    return builder.add_array(builder.add_scratch(type, {length}));
  };
  const std::int64_t count = builder.size(builder.buffers[keys]);
  const std::int64_t most_chunks = builder.request.target.multiprocessors * builder.tuning.sort_chunks;
  const int threads =
      builder.is_gpu() ? std::max<int>(hardware::warp_size, 1 << static_cast<int>(builder.tuning.digit_bits)) : 1;
  const std::int64_t tile = threads * builder.tuning.sort_packs;
  const std::int64_t length =
      round_up(std::clamp<std::int64_t>(ceil_div(count, most_chunks), builder.tuning.sort_items, 1 << 30), tile);
  const std::int64_t chunks = ceil_div(count, length);
  const DType key = builder.program.arrays[keys].type;
  const DType position = unsigned_type_for(count);
  const ArrayId counts = add_array(position, chunks << bits);
  const ArrayId sums = add_array(position, chunks << bits);
  const Sorted sorted{add_array(key, count), add_array(position, count)};
  const auto launch = [&](std::string_view entry, ArrayId totals, std::string_view purpose) {
    const auto address = [&](ArrayId array) { return KernelArgument::address(builder.buffers[array]); };
    Nest nest(builder.request, builder.plan);
    nest.arrange(false);
    nest.routine.traversal.threads = threads;
    nest.routine.traversal.packs = static_cast<int>(builder.tuning.sort_packs);
    const auto shared_bytes =
        static_cast<int>(tile * (bytes_of(key) + bytes_of(position)) + ((8 + threads / 8) << bits) + threads);
    const skeletons::Sort sort{.wide_keys = key == DType::uint64,
                               .wide_positions = position == DType::uint64,
                               .digit_bits = bits,
                               .shared_bytes = shared_bytes};
    const kernel::sort::Schedule schedule{.count = count,
                                          .chunk_length = length,
                                          .chunks = chunks,
                                          .shift = shift,
                                          .counts = address(totals),
                                          .keys = address(keys),
                                          .order = order ? address(*order) : KernelArgument{},
                                          .sorted_keys = address(sorted.keys),
                                          .sorted_order = address(sorted.order)};
    Launch result = nest.launch(sort, schedule, chunks);
    const auto moved = static_cast<double>(count);
    result.cost = {.bytes = moved * (entry == "run" ? bytes_of(key) : 2 * (bytes_of(key) + bytes_of(position))),
                   .operations = moved,
                   .width = moved};
    result.entry = entry;
    result.shared_bytes = entry == "run" ? 4 << bits : shared_bytes;
    builder.add(std::move(result), purpose);
  };
  launch("run", counts, "count the keys' digits");
  const IndexId digit = terms.add_index(chunks << bits);
  const ExprId k = terms.exprs.index(digit);
  const ExprId sum = terms.exprs.apply(Op::add, terms.load(sums, {terms.exprs.plus(k, -1)}), terms.load(counts, {k}));
  plan_own_recurrence(builder, terms.statement(sums, {k}, sum, {digit}), "sum up the counts");
  launch("finish", sums, "sort by that digit");
  return sorted;
}

}  // namespace

Sorted radix_sort(PlanBuilder& builder, ArrayId keys, std::int64_t largest) {
  const Tuning& tuning = builder.tuning;
  const auto all_bits = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(largest)));
  // Narrower digits for few keys would each cost a compile.
  const auto bits =
      static_cast<int>(std::max(tuning.digit_bits - 2, ceil_div(all_bits, ceil_div(all_bits, tuning.digit_bits))));
  Sorted sorted = sort_by_digit(builder, keys, std::nullopt, 0, bits);
  for (int shift = bits; shift < all_bits; shift += bits)
    sorted = sort_by_digit(builder, sorted.keys, sorted.order, shift, bits);
  return sorted;
}

}  // namespace ricci

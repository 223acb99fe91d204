#include "schedule/sequence/radix_sort.hpp"

#include <bit>

#include "graph/extents.hpp"
#include "schedule/sequence/sequence.hpp"

namespace ricci {
namespace {

class RadixPlanner {
 public:
  RadixPlanner(PlanBuilder& builder, const Reading& reading, std::optional<BufferId> lengths, int bits)
      : builder_(builder), tuning_(builder.tuning), reading_(reading), passes_(ceil_div(bits, tuning_.digit_bits)) {
    if (lengths) schedule_.lengths = KernelArgument::address(*lengths);
  }

  void run() {
    const std::int64_t bins = builder_.is_gpu() ? rows_ * passes_ * digits_ : rows_ * chunks_ * digits_;
    const std::int64_t statuses = builder_.is_gpu() ? (rows_ * ceil_div(reading_.count, tile_) + 1) * digits_ : 0;
    const BufferId counts = builder_.add_scratch(position_, {bins + passes_ * statuses});
    if (builder_.is_gpu()) builder_.clear(counts);
    const auto address = [&](std::int64_t element) {
      return KernelArgument::address(counts, element * bytes_of(position_));
    };
    schedule_.row_bins = passes_ * digits_;
    for (std::int64_t pass = 0; pass < passes_; ++pass) {
      schedule_.pass = pass;
      schedule_.counts = address(builder_.is_gpu() ? pass * digits_ : 0);
      schedule_.status = address(bins + pass * statuses);
      schedule_.keys = std::exchange(schedule_.sorted_keys, {});
      schedule_.origins = std::exchange(schedule_.sorted_origins, {});
      if (pass == 0 || !builder_.is_gpu()) count(pass);
      if (pass + 1 < passes_) {
        const auto room = [&](DType type) {
          return KernelArgument::address(builder_.add_scratch(type, {rows_, reading_.count}));
        };
        schedule_.sorted_keys = room(key_);
        if (reading_.demand.has_origins) schedule_.sorted_origins = room(position_);
      }
      move(pass);
    }
  }

 private:
  [[nodiscard]] skeletons::RadixSort skeleton(std::int64_t pass) const {
    return {.is_first = pass == 0,
            .wide_positions = position_ == DType::uint64,
            .digit_bits = static_cast<int>(tuning_.digit_bits)};
  }

  void count(std::int64_t pass) {
    SequenceNest rows(builder_, reading_, pass == 0);
    Nest& nest = rows.nest;
    nest.arrange(true);
    nest.put_lanes_on_inner();
    nest.routine.sinks.sequence.value().has_origins = false;
    skeletons::RadixSort counting = skeleton(pass);
    kernel::radix_sort::Schedule schedule = schedule_;
    const std::int64_t items = ceil_div(reading_.count, chunks_);
    schedule.tiles = chunks_;
    schedule.tile_items = items;
    schedule.origins = {};
    std::int64_t shared_bytes = 0;
    if (builder_.is_gpu()) {
      counting.passes = static_cast<int>(passes_);
      nest.routine.traversal.threads = static_cast<int>(tuning_.count_threads);
      nest.routine.traversal.packs = static_cast<int>(tuning_.count_packs);
      const std::int64_t bytes = 4 * passes_ * digits_;
      const std::int64_t room = std::min({tuning_.count_bytes, builder_.request.target.shared_bytes, items});
      const std::int64_t copies = std::clamp<std::int64_t>(floor_power(room / bytes), 1, hardware::warp_size);
      schedule.copies = copies;
      shared_bytes = copies * bytes;
    }
    Launch launch = nest.launch(counting, schedule, rows_ * chunks_);
    launch.entry = "count";
    launch.shared_bytes = shared_bytes;
    builder_.add(std::move(launch), "count the keys' digits");
  }

  void move(std::int64_t pass) {
    SequenceNest rows(builder_, reading_, pass == 0);
    Nest& nest = rows.nest;
    skeletons::RadixSort moving = skeleton(pass);
    moving.is_last = pass + 1 == passes_;
    if (moving.is_last) rows.add_take();
    nest.arrange(true);
    nest.put_lanes_on_inner();
    const std::int64_t tiles = builder_.is_gpu() ? ceil_div(reading_.count, tile_) : chunks_;
    schedule_.tiles = tiles;
    schedule_.tile_items = ceil_div(reading_.count, chunks_);
    if (builder_.is_gpu()) {
      Traversal& traversal = nest.routine.traversal;
      traversal.threads = static_cast<int>(tuning_.sort_threads);
      traversal.packs = static_cast<int>(tile_ / tuning_.sort_threads);
      traversal.residents = static_cast<int>(tuning_.sort_residents);
      moving.shared_bytes = static_cast<int>(
          tile_ * bytes_ + digits_ * (bytes_of(position_) + 4 * traversal.threads / hardware::warp_size) + 256);
    }
    Launch launch = nest.launch(moving, schedule_, rows_ * tiles);
    launch.shared_bytes = moving.shared_bytes;
    launch.cost.operations += launch.cost.width;
    builder_.add(std::move(launch), "sort by one digit");
  }

  PlanBuilder& builder_;
  const Tuning& tuning_;
  const Reading& reading_;
  std::int64_t passes_;
  std::int64_t rows_ = points_of(builder_, reading_.rows);
  std::int64_t digits_ = std::int64_t{1} << tuning_.digit_bits;
  DType key_ = bytes_of(builder_.program[builder_.program[reading_.pattern].operands[0]].type) == 8 ? DType::uint64
                                                                                                    : DType::uint32;
  /// A GPU's status takes two of its bits, and a row's last tile is counted whole.
  DType position_ = tuning_.wide != 0 ? DType::uint64 : unsigned_type_for(4 * reading_.count + (1 << 20));
  std::int64_t bytes_ = bytes_of(key_) + (reading_.demand.has_origins ? bytes_of(position_) : 0);
  /// Of a GPU's block.
  std::int64_t tile_ = tuning_.sort_threads * std::clamp<std::int64_t>(tuning_.sort_bytes / bytes_, 1, 32);
  /// The parts of a row whose digits are counted apart.
  std::int64_t chunks_ =
      std::max(std::min(ceil_div(builder_.request.target.multiprocessors * tuning_.sort_chunks, rows_),
                        ceil_div(reading_.count, 4 * tuning_.sort_items)),
               ceil_div(reading_.count, 1 << 30));
  kernel::radix_sort::Schedule schedule_;
};

}  // namespace

void plan_radix_sort(PlanBuilder& builder, const Reading& reading, std::optional<BufferId> lengths, int bits) {
  RadixPlanner(builder, reading, lengths, bits).run();
}

Sorted radix_sort(PlanBuilder& builder, ArrayId keys, std::int64_t largest) {
  ProgramBuilder& terms = builder.terms;
  const std::int64_t count = builder.size(keys);
  const IndexId item = terms.add_index(count);
  const IndexId rank = terms.add_index(count);
  const ExprId position = terms.exprs.index(rank);
  const auto stored = [&](Reducer reducer, DType type) {
    const ExprId read =
        Substitution(builder.program)
            .rebind(make_reduce(builder.program, {.reducer = reducer, .indices = {item}, .is_shared = true},
                                terms.load(keys, {terms.exprs.index(item)}), builder.program.always, {}, position));
    return terms.statement(builder.add_array(builder.add_scratch(type, {count})), {position},
                           terms.exprs.convert(read, type), {rank});
  };
  const std::array statements = {stored(Reducer::sort, unsigned_type_for(largest)),
                                 stored(Reducer::argsort, unsigned_type_for(count))};
  const Reading reading{
      statements, statements[0].value, {}, count, {.method = sequences::Method::radix, .has_origins = true}};
  plan_radix_sort(builder, reading, std::nullopt,
                  static_cast<int>(std::bit_width(static_cast<std::uint64_t>(largest))));
  return {statements[0].array, statements[1].array};
}

}  // namespace ricci

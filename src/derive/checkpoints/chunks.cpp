#include "derive/checkpoints/chunks.hpp"

#include <cmath>

#include "derive/checkpoints/sweeps.hpp"

namespace ricci {
namespace {

class Chunker {
 public:
  Chunker(ProgramBuilder& builder, Sweeps sweeps)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        sweeps_(std::move(sweeps)),
        steps_(builder.sizes.steps(sweeps_.time).count) {}

  std::optional<Items> run() {
    find_slabs();
    if (slabs_.empty()) return std::nullopt;
    length_ = chunk_length();
    const std::int64_t whole = steps_ / length_;
    add_arrays(whole);

    Items items = sweeps_.before;
    if (!saved_.empty()) {
      Control& ahead = loop(items, exprs_.range_to(exprs_.given(whole)));
      for (const auto& [array, saved] : saved_) ahead.body.emplace_back(checkpoint(array, ahead.index, true));
      add_sweep(ahead.body, state_steps(), first_step_of(ahead.index), length_, false);
      for (const auto& [array, slab] : slabs_) {
        if (slab.before > 0) ahead.body.emplace_back(move_halo(slab, length_, 0, slab.before));
      }
    }
    if (steps_ % length_ != 0) add_chunk(items, exprs_.given(whole * length_), steps_ % length_);
    Control& back = loop(items, {exprs_.given(whole - 1), exprs_.integer(-1), exprs_.integer(-1)});
    for (const auto& [array, saved] : saved_) back.body.emplace_back(checkpoint(array, back.index, false));
    add_chunk(back.body, first_step_of(back.index), length_);
    items.insert(items.end(), sweeps_.after.begin(), sweeps_.after.end());
    return items;
  }

 private:
  /// Holds a table's elements for one chunk, whose steps are its first axis, and for as many steps beside it as are
  /// read.
  struct Slab {
    ArrayId array{};
    std::int64_t before = 0;
    std::int64_t after = 0;
  };

  [[nodiscard]] double bytes_in(ArrayId array) const {
    return static_cast<double>(builder_.sizes.element_count(array)) * bytes_of(program_.arrays[array].type);
  }

  void find_slabs() {
    std::vector<Statement> all = statements_of(sweeps_.forward);
    const std::size_t forward = all.size();
    std::ranges::move(statements_of(sweeps_.reverse), std::back_inserter(all));
    for (const Statement& statement : all) {
      if (sweeps_.tables.contains(statement.array) && !sweeps_.kept.contains(statement.array)) slabs_[statement.array];
    }
    std::set<ArrayId> touched;
    for (std::size_t k = 0; k < all.size(); ++k) {
      for (const Use& use : uses_in(program_, all[k])) {
        const auto* const load = program_[use.expr].as<Load>();
        if (load) touched.insert(load->array);
        if (!load || !slabs_.contains(load->array)) continue;
        const std::int64_t lag = sweeps_.lag_of(builder_.sizes, program_[use.expr]).value();
        Slab& slab = slabs_[load->array];
        slab = {{}, std::max(slab.before, lag), std::max(slab.after, -lag)};
        if (lag > 0) saved_[load->array];
      }
      const ArrayId target = all[k].array;
      if (k >= forward || sweeps_.tables.contains(target) || transient_.contains(target)) continue;
      const bool is_transient = !touched.contains(target) && !saved_.contains(target) && builder_.covers_target(all[k]);
      is_transient ? void(transient_.insert(target)) : void(saved_[target]);
    }
  }

  [[nodiscard]] std::int64_t chunk_length() const {
    const auto steps = static_cast<double>(steps_);
    double step_bytes = 0;
    double history = 0;
    double state_bytes = 0;
    std::int64_t least = 2;
    for (const auto& [array, slab] : slabs_) {
      step_bytes += bytes_in(array) / steps;
      history = std::max(history, bytes_in(array));
      least = std::max({least, slab.before, slab.after});
    }
    for (const auto& [array, saved] : saved_)
      state_bytes +=
          bytes_in(array) * (slabs_.contains(array) ? static_cast<double>(slabs_.at(array).before) / steps : 1);
    const auto bytes_at = [&](std::int64_t length) {
      return static_cast<double>(length + least) * step_bytes + steps / static_cast<double>(length) * state_bytes;
    };
    // With room to spare for what else the call stores.
    const double allowed = budget::clear_gain * history / budget::history_share;
    const double root = std::sqrt(steps * std::max(state_bytes / step_bytes, 1.0 / budget::history_share));
    auto length = std::max<std::int64_t>(least, std::llround(root));
    while (bytes_at(length + 1 + length / 16) <= allowed) length += 1 + length / 16;
    // A shorter last chunk needs kernels of its own.
    for (std::int64_t even = length; even >= std::max(least, length * 2 / 3); --even) {
      if (steps_ % even == 0) return even;
    }
    return std::min(length, steps_);
  }

  void add_arrays(std::int64_t chunks) {
    for (auto& [array, slab] : slabs_) {
      const ArrayInfo info = program_.arrays[array];
      std::vector<std::int64_t> shape = builder_.sizes.shape(array);
      shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(sweeps_.tables[array].axis));
      shape.insert(shape.begin(), slab.before + length_ + slab.after);
      slab.array = builder_.add_array("chunk of " + info.name, info.type, shape);
    }
    for (auto& [array, saved] : saved_) {
      const ArrayInfo info = program_.arrays[array];
      std::vector<std::int64_t> shape = builder_.sizes.shape(slabs_.contains(array) ? slabs_[array].array : array);
      // The steps before a chunk are the first axis of a slab.
      slabs_.contains(array) ? void(shape[0] = chunks * slabs_[array].before)
                             : void(shape.insert(shape.begin(), chunks));
      saved = builder_.add_array("checkpoints of " + info.name, info.type, shape);
    }
  }

  Control& loop(Items& items, const Range& range) {
    const IndexId index = builder_.add_index("chunk", range);
    program_.indices[index].steps_block = true;
    return *items.emplace_back(Control{{index}, {}}).control();
  }

  ExprId first_step_of(IndexId chunk) { return exprs_.apply(Op::multiply, exprs_.index(chunk), exprs_.given(length_)); }

  /// Indices for the first `count` steps of a slab, and for its other axes.
  std::vector<IndexId> indices_in(const Slab& slab, std::int64_t count) {
    std::vector<IndexId> indices = builder_.add_indices(slab.array);
    indices[0] = builder_.add_index(count);
    return indices;
  }

  Statement move_halo(const Slab& slab, std::int64_t from, std::int64_t to, std::int64_t count) {
    const std::vector<IndexId> indices = indices_in(slab, count);
    const auto at = [&](std::int64_t first) {
      std::vector<ExprId> element = builder_.values_of(indices);
      element[0] = exprs_.apply(Op::add, element[0], exprs_.given(first));
      return element;
    };
    return builder_.statement(slab.array, at(to), builder_.load(slab.array, at(from)), indices);
  }

  Statement checkpoint(ArrayId array, IndexId chunk, bool saves) {
    const bool is_table = slabs_.contains(array);
    const ArrayId live = is_table ? slabs_[array].array : array;
    const std::vector<IndexId> indices =
        is_table ? indices_in(slabs_[array], slabs_[array].before) : builder_.add_indices(array);
    const std::vector<ExprId> element = builder_.values_of(indices);
    std::vector<ExprId> kept = element;
    if (is_table) {
      const ExprId first = exprs_.apply(Op::multiply, exprs_.index(chunk), exprs_.given(slabs_[array].before));
      kept[0] = exprs_.apply(Op::add, first, kept[0]);
    } else {
      kept.insert(kept.begin(), exprs_.index(chunk));
    }
    return saves ? builder_.statement(saved_[array], kept, builder_.load(live, element), indices)
                 : builder_.statement(live, element, builder_.load(saved_[array], kept), indices);
  }

  /// The forward sweep, as far as its state needs.
  [[nodiscard]] std::vector<SweepPart> state_steps() const {
    std::set<ArrayId> needed;
    for (const auto& entry : saved_) needed.insert(entry.first);
    std::vector<SweepPart> parts = sweeps_.forward;
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) keep_needed(program_, part->statements, needed);
    std::erase_if(parts, [](const SweepPart& part) { return part.statements.empty(); });
    return parts;
  }

  void add_chunk(Items& items, ExprId first, std::int64_t length) {
    add_sweep(items, sweeps_.forward, first, length, false);
    add_sweep(items, sweeps_.reverse, first, length, true);
    for (const auto& [array, slab] : slabs_) {
      if (slab.after > 0) items.emplace_back(move_halo(slab, 0, length_, slab.after));
    }
  }

  /// Only serial parts take their steps one at a time.
  void add_sweep(Items& items, const std::vector<SweepPart>& parts, ExprId first, std::int64_t length,
                 bool is_reverse) {
    for (const SweepPart& part : parts) {
      const Range steps = exprs_.range_to(exprs_.given(length));
      const Range back{exprs_.given(length - 1), exprs_.integer(-1), exprs_.integer(-1)};
      const IndexId step =
          part.is_serial ? loop(items, is_reverse ? back : steps).index : builder_.add_index("t", steps);
      program_.indices[step].name = std::string("t");
      for (Statement statement : part.statements) {
        on_slabs(statement, step);
        Substitution(program_, {{sweeps_.time, exprs_.apply(Op::add, first, exprs_.index(step))}})(statement);
        if (!part.is_serial) statement.loops.insert(statement.loops.begin(), {step});
        (part.is_serial ? items.back().control()->body : items).emplace_back(std::move(statement));
      }
    }
  }

  void on_slabs(Statement& statement, IndexId step) {
    const auto in_slab = [&](ArrayId array, std::vector<ExprId> element, std::int64_t lag) {
      element.erase(element.begin() + static_cast<std::ptrdiff_t>(sweeps_.tables[array].axis));
      element.insert(element.begin(), exprs_.plus(exprs_.index(step), slabs_[array].before - lag));
      return element;
    };
    changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
      const Expr& load = program_[id];
      const ArrayId array = load.as<Load>()->array;
      if (!slabs_.contains(array)) return id;
      return exprs_.make(Load{slabs_[array].array, {}, load.as<Load>()->covered}, load.type,
                         in_slab(array, load.operands, sweeps_.lag_of(builder_.sizes, load).value()), load.span);
    })(statement);
    if (!slabs_.contains(statement.array)) return;
    statement.subscripts = in_slab(statement.array, statement.subscripts, 0);
    statement.array = slabs_[statement.array].array;
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  Sweeps sweeps_;
  std::int64_t steps_;
  std::int64_t length_ = 0;
  std::map<ArrayId, Slab> slabs_;
  std::map<ArrayId, ArrayId> saved_;  ///< the checkpoints of the forward state, and of tables that later steps read
  std::set<ArrayId> transient_;       ///< state that no step reads of the one before
};

}  // namespace

std::optional<Program> in_chunks(const SizedProgram& given) {
  // Faults would come in another order.
  if (contains(given.binding().can_fail, true) ||
      any_of(given.program.arrays, [](const ArrayInfo& array) { return array.shape.size() >= max_rank; }))
    return std::nullopt;
  ProgramCopy copy(given);
  ProgramBuilder& builder = copy.builder;
  const SweepOptions options{.can_fail = [](const Statement& /*statement*/) { return false; },
                             .add_array = std::bind_front(&ProgramBuilder::add_array, &builder),
                             .tabulates = true};
  auto sweeps = find_sweeps(builder, tree_to_change(copy.program), given.tuning, options);
  auto items = sweeps ? Chunker(builder, std::move(*sweeps)).run() : std::nullopt;
  if (!items) return std::nullopt;
  change_statements(*items, [](Statement& statement) { statement.is_safe = true; });
  return copy.finish(std::move(*items));
}

}  // namespace ricci

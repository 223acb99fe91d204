#include "check/first_writes.hpp"
#include "check/writes.hpp"
#include "ir/dependence.hpp"

namespace ricci {
namespace {

using Element = std::vector<std::int64_t>;

Element corner_of(const Cuboid& box) {
  Element corner;
  for (const Interval side : box) corner.push_back(side.low);
  return corner;
}

class Coverage {
 public:
  Coverage(const Program& program, Sizes& sizes, const Binding& binding, ArrayId array)
      : program_(program),
        sizes_(sizes),
        binding_(binding),
        array_(array),
        info_(program.arrays[array]),
        name_(written_name(info_.name)),
        shape_(binding.shapes[array]),
        size_(saturating_product(shape_)),
        whole_(whole_box(shape_)) {
    // Nothing after the statement that completes the array matters, unless it is in a block that then runs again.
    std::vector<Cuboid> boxes;
    for (const std::size_t k : info_.definers) {
      const Statement& statement = program.statements[k];
      if (!binding.runs(program, statement)) continue;
      definers_.push_back(k);
      if (const auto box = box_written(program, sizes, statement.subscripts, statement.loops)) boxes.push_back(*box);
      const bool each_step = !statement.block || all_of(statement.subscripts, [&](ExprId id) {
        return !contains(program[id].free, program.blocks[*statement.block].index);
      });
      end_ = each_step ? k + 1 : program.blocks[statement.block.value()].end;
      if (definers_.size() == 1 && size_ > 0 && holes_in(whole_, boxes, 1).empty()) break;
      if (statement.block) end_ = program.blocks[*statement.block].end;
    }
    all_boxes_ = boxes.size() == definers_.size();
    for (const Cuboid& hole : size_ > 0 ? holes_in(whole_, boxes, 1) : std::vector<Cuboid>{}) hole_ = corner_of(hole);
  }

  void run() {
    if (size_ == 0 || (definers_.empty() && !is_used())) return;
    if (hole_ && all_boxes_) refuse_hole(*hole_);
    const bool covered = !hole_ || counts_add_up();
    std::map<std::size_t, std::vector<Use>> doubtful;
    for (std::size_t k = 0; k < end_; ++k) {
      if (!binding_.runs(program_, program_.statements[k])) continue;
      for (const Use& use : uses_in(program_, program_.statements[k])) {
        const auto* const load = program_[use.expr].as<Load>();
        if (load && load->array == array_ &&
            any_of(definers_, [&](std::size_t writer) { return written_late(k, use, writer); }))
          doubtful[k].push_back(use);
      }
    }
    if (!covered || !doubtful.empty()) simulate(doubtful);
  }

 private:
  /// An array that only a block with no steps uses needs no values.
  [[nodiscard]] bool is_used() const {
    return contains(program_.results, array_) || any_of(program_.statements, [&](const Statement& statement) {
             return binding_.runs(program_, statement) && reads(program_, statement, array_);
           });
  }

  /// Whether the statements write as many elements as there are, and none twice.
  bool counts_add_up() {
    std::int64_t total = 0;
    bool distinct = true;
    for (const std::size_t k : definers_) {
      const Statement& statement = program_.statements[k];
      const std::vector<Loop> loops = loops_with_blocks(program_, statement);
      distinct = distinct && program_.are_fixed(loops);
      std::vector<std::int64_t> counts;
      for (const Loop& loop : loops) counts.push_back(binding_.counts[loop.index]);
      total = std::min(total + saturating_product(counts), size_ + 1);
      distinct = distinct && !any_of(definers_, [&](std::size_t other) { return other <= k && may_collide(k, other); });
    }
    constexpr std::int64_t worth_finding = 1 << 20;
    if (total < size_ && total > worth_finding) refuse_hole(std::nullopt);
    return distinct && total == size_;
  }

  /// Whether two iterations of these statements, which may be one, may write one element.
  bool may_collide(std::size_t one, std::size_t other) {
    const Statement& statement = program_.statements[one];
    if (one == other && statement.must_not_collide && !statement.block) return false;
    Prover prover(program_, &sizes_);
    prover.let_steps_differ();
    const Claim apart = one == other ? comes_later(prover, program_, loops_with_blocks(program_, statement)) : Claim{};
    return prover.possible(apart && writes(prover, program_.statements[other], statement.subscripts));
  }

  /// Whether `writer` may write what `use` reads, at that time or later.
  bool written_late(std::size_t reader, const Use& use, std::size_t writer) {
    const Statement& writing = program_.statements[writer];
    const bool same_block = writing.block && writing.block == program_.statements[reader].block;
    if (writer < reader && !same_block) return false;
    Prover prover(program_, &sizes_);
    prover.let_steps_differ();
    Claim late = writer < reader ? Claim::never() : Claim{};
    if (writer == reader) late = comes_later(prover, program_, writing.loops) || agree_on(prover, writing.loops);
    if (same_block) {
      const Loop step{program_.blocks[writing.block.value()].index};
      late = comes_later(prover, program_, step) || (agree_on(prover, {step}) && late);
    }
    return prover.possible(late && feeds(prover, program_, writing, use));
  }

  void simulate(std::map<std::size_t, std::vector<Use>>& doubtful) {
    const auto run_statement = [&](std::size_t k) {
      const Statement& statement = program_.statements[k];
      const bool defines = contains(definers_, k);
      return (!defines && doubtful[k].empty()) || sizes_.for_each_iteration(statement.loops, [&] {
        for (const Use& use : doubtful[k]) test_read(use);
        if (const auto position = defines ? position_of(statement.subscripts) : std::nullopt)
          written_.insert(*position);
        return written_.size() < size_;
      });
    };
    for (std::size_t k = 0; k < end_ && written_.size() < size_;) {
      const auto block = program_.statements[k].block;
      const std::size_t end = block ? program_.blocks[*block].end : k + 1;
      sizes_.for_each_iteration(block ? std::vector<Loop>{{program_.blocks[*block].index}} : std::vector<Loop>{}, [&] {
        bool going = true;
        for (std::size_t inner = k; going && inner < end; ++inner) going = run_statement(inner);
        return going;
      });
      k = end;
    }
    if (written_.size() == size_) return;
    std::int64_t position = 0;
    while (written_.contains(position)) ++position;
    refuse_hole(element_at(position));
  }

  void test_read(const Use& use) {
    const Expr& load = program_[use.expr];
    if (!program_.are_formulas(load.operands) ||
        !all_of(use.within, [&](IndexId index) { return program_.has_formula_range(index); })) {
      refuse(ErrorKind::value, concat("this may read an element of ", name_, " that has not been written yet"),
             {load.span}, concat("its subscripts depend on data, so fill all of ", name_, " in an earlier statement"));
    }
    sizes_.for_each_iteration(loops_over(use.within), [&] {
      if (any_of(use.guards, [&](Guard guard) {
            return program_[guard.condition].formula && to_bool(sizes_.value(guard.condition)) != guard.truth;
          }))
        return true;
      const auto position = position_of(load.operands);
      if (!position || written_.contains(*position)) return true;
      refuse(ErrorKind::value, concat(show(element_at(*position)), " is read before it is written"), {load.span},
             name_ == info_.name ? concat("assign it in an earlier statement, or pass ", name_, " as an argument")
                                 : "a name that a function assigns is its own, so give it a value there first");
    });
  }

  std::optional<std::int64_t> position_of(const std::vector<ExprId>& subscripts) {
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const std::int64_t subscript = sizes_.integer(subscripts[axis]);
      if (subscript < 0 || subscript >= shape_[axis]) return std::nullopt;
      position = position * shape_[axis] + subscript;
    }
    return position;
  }

  [[nodiscard]] Element element_at(std::int64_t position) const {
    Element element(shape_.size());
    for (std::size_t axis = shape_.size(); axis-- > 0; position /= shape_[axis])
      element[axis] = position % shape_[axis];
    return element;
  }

  [[nodiscard]] std::string show(const Element& element) const {
    const std::string all =
        join(element, ", ", [&](std::int64_t position) { return concat(position + program_.origin); });
    return name_ + (element.empty() ? "" : concat("[", all, "]"));
  }

  [[noreturn]] void refuse_hole(const std::optional<Element>& element) const {
    const std::string what = element ? show(*element) : concat("part of ", name_);
    for (const ExprId subscript : program_.statements[info_.definers.back()].subscripts) {
      const auto* const scalar = program_[subscript].as<HostScalar>();
      if (!scalar) continue;
      const std::string& passed = program_.arguments[scalar->argument].name;
      refuse(ErrorKind::value, concat(what, " is never written"),
             {program_.statements[info_.definers.back()].target_span},
             concat(passed, " is passed as a number, and so is no index: give the index another name\n",
                    "to write at that position alone, give the rest a value first: ", name_, " = zeros(...)"));
    }
    refuse(
        ErrorKind::value, concat(what, " is never written"), {program_.statements[info_.definers.back()].target_span},
        concat(name_, " is a new array of shape (", join(shape_, ", "), "), and all of it needs a value\n", "assign ",
               what, " in an earlier statement, give a shifted read a default, as in (x[t-1] ?? 0), or pass ", name_,
               " as an argument\nfor zeros wherever nothing is written, start with ", name_, " = zeros(",
               join(shape_, ", "), ")"));
  }

  const Program& program_;
  Sizes& sizes_;
  const Binding& binding_;
  ArrayId array_;
  const ArrayInfo& info_;
  std::string name_;
  const std::vector<std::int64_t>& shape_;
  std::int64_t size_;
  Cuboid whole_;
  std::vector<std::size_t> definers_;  ///< that run
  std::size_t end_ = 0;                ///< of the statements that may see unwritten elements
  bool all_boxes_ = false;
  std::optional<Element> hole_;  ///< in the boxes
  PositionSet written_;
};

/// Whether each array is a single number that is first written, in a block that holds all its reads. One pass settles
/// this for the locals of a long function, where any other array takes a pass of its own.
std::map<ArrayId, bool> find_plain_locals(const Program& program) {
  const std::size_t count = program.statements.size();
  std::map<ArrayId, bool> is_plain;
  std::map<ArrayId, std::size_t> ends;  // of the statements that see the first write
  const auto note_read = [&](ArrayId array, std::size_t position) {
    if (position >= ends[array]) is_plain[array] = false;
  };
  const auto note_reads = [&](ExprId part, std::size_t position) {
    for (const ArrayId array : arrays_read(program, part)) note_read(array, position);
  };
  auto block = program.blocks.begin();
  for (std::size_t k = 0; k < count; ++k) {
    for (; block != program.blocks.end() && block->first == k; ++block) {
      note_reads(program.indices[block->index].range.start, k);
      note_reads(program.indices[block->index].range.stop, k);
    }
    const Statement& statement = program.statements[k];
    for (const ExprId part : parts_of(program, statement)) note_reads(part, k);
    ends.try_emplace(statement.array, statement.block ? program.blocks[*statement.block].end : count + 1);
    is_plain.try_emplace(statement.array, statement.subscripts.empty() && statement.loops.empty() &&
                                              program.exprs.is_true(statement.filter));
  }
  for (const ArrayId result : program.results) note_read(result, count);
  return is_plain;
}

void refuse_unwritten_in(const Program& program, Sizes& sizes, const Binding& binding, ArrayId array) {
  const auto is_beyond_steps = [&](const Statement& statement) {
    return (is_in_tree(program, statement) || program.has_ragged_loop(statement)) &&
           (statement.array == array || reads(program, statement, array));
  };
  const ArrayInfo& info = program.arrays[array];
  const auto is_flag = [&](const Block& block) { return block.condition && block.condition->array == array; };
  if (any_of(program.blocks, is_flag)) return;
  if (!any_of(program.statements, is_beyond_steps)) return Coverage(program, sizes, binding, array).run();

  const FirstWrites writes = first_writes(program, sizes, tree_of(program), array);
  const std::string name = written_name(info.name);
  const std::string fix = concat("give it a value first: ", name, info.shape.empty() ? " = 0" : " = zeros(...)");
  if (const auto read = writes.early_read ? writes.early_read : writes.holes.empty() ? std::nullopt : writes.open_read)
    refuse(ErrorKind::value, concat("this may read ", name, " where it has not been written"), {*read}, fix);
  if (!writes.holes.empty() && contains(program.results, array))
    refuse(ErrorKind::value, concat(name, " may not be written whole, on every path"), {info.span}, fix);
}

}  // namespace

void refuse_unwritten(const Program& program, Sizes& sizes, const Binding& binding) {
  for (const auto& [array, is_plain] : find_plain_locals(program)) {
    if (!is_plain && !program.arrays[array].definers.empty()) refuse_unwritten_in(program, sizes, binding, array);
  }
}

}  // namespace ricci

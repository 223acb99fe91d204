#include "derive/batch.hpp"

#include "ir/tree.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

class Batcher {
 public:
  Batcher(Program& program, std::span<const std::size_t> arguments)
      : program_(program), tree_(tree_to_change(program)) {
    const std::set<ArrayId> written = arrays_written(tree_);
    for (const ArrayId id : program.arrays.ids()) {
      const ArrayInfo& array = program.arrays[id];
      if (array.argument == arguments.front()) leader_ = id;
      if (array.argument ? contains(arguments, *array.argument) : contains(program.results, id)) {
        varying_.insert(id);
      } else if (array.argument && written.contains(id)) {
        refuse(ErrorKind::value, concat(array.name, " is updated, but the examples of the batch share it"), {},
               "give it a batch axis too");
      }
    }
  }

  void run(Nesting nesting) {
    until_settled([&] { spread(tree_, false); });
    const bool suits_a_loop = carries_numbers_ || (program_.is_python && !program_.blocks.empty());
    const bool has_loop = has_own_steps_ || (nesting == Nesting::free && suits_a_loop);
    if (has_loop) until_settled([&] { spread_through_loop(); });

    std::set<ArrayId> widened = varying_;
    if (has_loop) std::erase_if(widened, [&](ArrayId array) { return is_local(array) && !is_outside(array); });
    add_axes(widened);
    Exprs& exprs = program_.exprs;
    const Range range{exprs.integer(0), program_.arrays[leader_].shape[0], exprs.integer(1)};
    std::size_t depth = 0;
    for (const ArrayInfo& array : program_.arrays) depth = std::max(depth, array.batch_axes);
    example_ = program_.indices.add({depth > 1 ? concat("example", depth) : "example", range, {}, has_loop});
    has_loop ? add_loop(widened) : add_indices(widened);
    program_.conditions.clear();
    program_.is_derived = true;
    set_tree(program_, std::move(tree_));
  }

 private:
  void until_settled(const std::function<void()>& grow) {
    for (std::size_t known = 0; std::exchange(known, varying_.size()) != varying_.size();) grow();
  }

  /// What is written from something that varies, or under its control, varies too.
  void spread(const Items& items, bool is_controlled, bool is_in_block = false) {
    for (const Item& item : items) {
      if (const Control* const control = item.control()) {
        const Item header(Control{*control, {}});
        const bool varies = intersect(arrays_read(program_, {&header, 1}), varying_);
        has_own_steps_ = has_own_steps_ || varies;
        if (control->condition) flags_.insert(control->condition->array);
        spread(control->body, is_controlled || varies, true);
        continue;
      }
      const ArrayId target = item.statement()->array;
      if (is_controlled || intersect(arrays_read(program_, {&item, 1}), varying_)) varying_.insert(target);
      carries_numbers_ = carries_numbers_ || (is_in_block && varying_.contains(target) && is_local(target));
    }
  }

  [[nodiscard]] bool is_in_loop(const Item& item) const { return intersect(arrays_written({&item, 1}), varying_); }

  /// An item runs ahead of the loop only if all of it is the same for each example, and nothing in the loop is first.
  void spread_through_loop() {
    spread(tree_, false);
    std::set<ArrayId> read;
    for (const Item& item : tree_) {
      if (!is_in_loop(item) && !intersect(arrays_written({&item, 1}), read)) continue;
      varying_.merge(arrays_written({&item, 1}));
      read.merge(arrays_read(program_, {&item, 1}));
    }
  }

  /// Whether a step of the loop holds it in a number of its own.
  [[nodiscard]] bool is_local(ArrayId array) const {
    return program_.arrays[array].shape.empty() && (!program_.arrays[array].argument || flags_.contains(array));
  }
  [[nodiscard]] bool is_outside(ArrayId array) const {
    return program_.arrays[array].argument || contains(program_.results, array);
  }

  /// Extents are in shapes, ranges and values alike. No two become one, so every expression keeps its id.
  void add_axes(const std::set<ArrayId>& arrays) {
    Exprs moved;
    for (std::size_t k = 0; k < program_.exprs.size(); ++k) {
      Expr expr = program_[static_cast<ExprId>(k)];
      if (auto* const extent = std::get_if<Extent>(&expr.node); extent && arrays.contains(extent->array))
        ++extent->axis;
      const ExprId id = moved.make(expr.node, expr.type, expr.operands, expr.span);
      RICCI_ASSERT(id == static_cast<ExprId>(k));
    }
    program_.exprs = std::move(moved);
    for (const ArrayId id : arrays) {
      ArrayInfo& array = program_.arrays[id];
      if (array.shape.size() == max_rank) {
        refuse(ErrorKind::value, concat(array.name, " has ", max_rank, " axes, which leaves none for a batch"),
               {array.span});
      }
      array.shape.insert(array.shape.begin(),
                         program_.exprs.make(Extent{array.argument ? id : leader_, 0}, DType::int64));
      ++array.batch_axes;
      if (array.argument) program_.arguments[*array.argument].rank = array.shape.size();
    }
  }

  /// Has the items use the example's own elements, or the numbers that stand for those.
  void subscript(std::span<Item> items, const std::set<ArrayId>& widened, const std::map<ArrayId, ArrayId>& locals) {
    const auto change = [&](ArrayId& array, std::vector<ExprId>& subscripts) {
      if (locals.contains(array)) {
        array = locals.at(array);
      } else if (widened.contains(array)) {
        subscripts.insert(subscripts.begin(), program_.exprs.index(example_));
      }
    };
    Rewrite loads = changing_loads(program_, [&](ExprId /*original*/, ExprId id) {
      Expr load = program_[id];
      change(std::get<Load>(load.node).array, load.operands);
      return program_.exprs.make(load.node, load.type, load.operands, load.span);
    });
    rewrite(program_, items, loads);
    change_statements(items, [&](Statement& statement) { change(statement.array, statement.subscripts); });
    rename_flags(items, locals);
  }

  static void rename_flags(std::span<Item> items, const std::map<ArrayId, ArrayId>& locals) {
    for (Item& item : items) {
      Control* const control = item.control();
      if (!control) continue;
      if (auto& flag = control->condition; flag && locals.contains(flag->array)) flag->array = locals.at(flag->array);
      rename_flags(control->body, locals);
    }
  }

  void add_indices(const std::set<ArrayId>& widened) {
    subscript(tree_, widened, {});
    change_statements(tree_, [&](Statement& statement) {
      if (widened.contains(statement.array)) statement.loops.insert(statement.loops.begin(), {example_});
    });
  }

  /// Each local starts afresh in each step, so that no step seems to need the one before.
  void add_loop(const std::set<ArrayId>& widened) {
    Exprs& exprs = program_.exprs;
    Control loop{{example_}, {}};
    Items body;
    for (Item& item : std::exchange(tree_, {})) (is_in_loop(item) ? body : tree_).push_back(std::move(item));
    const std::set<ArrayId> written = arrays_written(body);
    const auto assignment = [&](ArrayId array, std::vector<ExprId> subscripts, ExprId value) {
      const Span span = program_.arrays[array].span;
      return Statement{array,        {},   {},  std::move(subscripts), value, program_.always, {}, false,
                       std::nullopt, span, span};
    };
    std::map<ArrayId, ArrayId> locals;
    Items last;
    for (const ArrayId array : varying_) {
      const ArrayInfo info = program_.arrays[array];
      const DType type = computed(info.type);
      const bool has_axis = widened.contains(array);
      if (has_axis && (info.shape.size() > 1 || (info.argument && !flags_.contains(array)))) continue;
      const std::vector element = {exprs.index(example_)};
      const ArrayId local = has_axis ? locals[array] =
                                           program_.arrays.add({info.name, info.type, std::nullopt, {}, {}, info.span})
                                     : array;
      loop.body.emplace_back(assignment(
          local, {}, info.argument ? exprs.make(Load{array, {}}, type, element) : exprs.literal(false, type)));
      if (has_axis && written.contains(array))
        last.emplace_back(assignment(array, element, exprs.make(Load{local, {}}, type)));
    }
    subscript(body, widened, locals);
    for (Items* const part : {&body, &last}) std::ranges::move(*part, std::back_inserter(loop.body));
    tree_.emplace_back(std::move(loop));
    for (ArrayInfo& array : program_.arrays) array.definers.clear();
  }

  Program& program_;
  Items tree_;
  ArrayId leader_{};           ///< the argument whose first extent counts the examples
  std::set<ArrayId> varying_;  ///< between examples
  std::set<ArrayId> flags_;
  bool has_own_steps_ = false;    ///< the range or the condition of a block varies
  bool carries_numbers_ = false;  ///< a block writes a single number that varies
  IndexId example_{};
};

}  // namespace

Program batch(Program program, std::span<const std::size_t> arguments, Nesting nesting) {
  Batcher(program, arguments).run(nesting);
  verify(program, "batch");
  return program;
}

Program with_largest_results(Program program) {
  Exprs& exprs = program.exprs;
  Items tree = tree_to_change(program);
  for (ArrayId& result : program.results) {
    const ArrayInfo info = program.arrays[result];
    if (info.shape.empty()) continue;
    std::vector<IndexId> indices;
    std::vector<ExprId> element;
    for (const ExprId extent : info.shape) {
      indices.push_back(program.indices.add({"example", exprs.range_to(extent), info.span}));
      element.push_back(exprs.index(indices.back()));
    }
    const ExprId largest = make_reduce(program, {Reducer::max, indices},
                                       exprs.make(Load{result, {}}, DType::int64, element), program.always);
    result = program.arrays.add({info.name, DType::int64, std::nullopt, {}, {}, info.span});
    tree.emplace_back(Statement{.array = result, .value = largest, .filter = program.always});
  }
  set_tree(program, std::move(tree));
  verify(program, "with_largest_results");
  return program;
}

}  // namespace ricci

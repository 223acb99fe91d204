#include "gradient/forward_mode.hpp"

#include <utility>

#include "classify/update.hpp"
#include "gradient/derivatives.hpp"
#include "gradient/tangents.hpp"
#include "ir/dependence.hpp"
#include "ir/verify.hpp"
#include "raise/place.hpp"

namespace ricci {
namespace {

/// Drops the statements whose arrays are not read again, and adds what the others read to `live`.
void keep_needed(const Program& program, Items& items, Arrays& live) {
  Items kept;
  for (std::size_t k = items.size(); k-- > 0;) {
    Item& item = items[k];
    if (!intersect(arrays_written({&item, 1}), live)) continue;
    if (Control* const control = item.control()) {
      // A step may read what any statement of its block wrote in the step before.
      const Items body = control->body;
      for (std::size_t known = 0; std::exchange(known, live.size()) != live.size();) {
        control->body = body;
        keep_needed(program, control->body, live);
        live.merge(arrays_read(program, {&item, 1}));
      }
    }
    live.merge(arrays_read(program, {&item, 1}));
    kept.push_back(std::move(item));
  }
  items.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

/// Gives each statement one that writes the same elements of its target's tangent.
class ForwardMode {
 public:
  ForwardMode(Program& program, const RaisedCall& call)
      : program_(program),
        exprs_(program.exprs),
        sizes_(program, call.arguments),
        builder_(program, sizes_, call.tuning, call.regroups) {}

  void run(const Derivation& derivation) {
    Items items = with_own_targets(tree_to_change(program_));
    std::vector<ArrayId> wanted;
    for (const std::string& name : derivation.wanted) wanted.push_back(wanted_output(name));
    Arrays active;
    std::map<ArrayId, ArrayId> saved;
    for (const AddedArgument& argument : derivation.added) {
      const bool is_saved = argument.role == AddedArgument::Role::result;
      const ArrayId of = is_saved ? final_output(argument.of) : argument_named(program_, argument.of);
      (is_saved ? saved : tangents_)[of] = add_argument(builder_, argument, of);
      if (!is_saved) active.insert(of);
    }

    std::vector<Arrays> actives;
    for (const Item& item : items) actives.push_back(spread(item, active));
    const Arrays written = arrays_written(items);
    Items last;
    program_.results.clear();
    for (const ArrayId output : wanted) {
      const bool has_tangent = active.contains(output) && (written.contains(output) || tangents_.contains(output));
      program_.results.push_back(result_for(output, has_tangent, last));
    }
    items = with_tangents(std::move(items), actives);
    append(items, std::move(last));
    for (const auto& [output, value] : saved) read_saved(items, output, value);

    Arrays live(program_.results.begin(), program_.results.end());
    keep_needed(program_, items, live);
    set_tree(program_, std::move(items));
    for (ArrayInfo& array : program_.arrays) array.definers.clear();
    program_.conditions.clear();
    program_.returns_tuple = program_.is_derived = true;
  }

  [[nodiscard]] const std::set<std::size_t>& consulted() const { return sizes_.consulted(); }

 private:
  ArrayId like(ArrayId array, std::string name, DType type) {
    const ArrayId made = builder_.add_array(std::move(name), type, sizes_.shape(array));
    program_.arrays[made].batch_axes = program_.arrays[array].batch_axes;
    return made;
  }

  /// The items update copies of the arguments.
  Items with_own_targets(Items items) {
    Items made;
    for (const ArrayId array : arrays_written(items)) {
      if (!program_.arrays[array].argument) continue;
      copies_[array] = like(array, program_.arrays[array].name, program_.arrays[array].type);
      made.emplace_back(builder_.copy(first_statement(items), copies_[array], {}, array, {}));
    }
    rename(builder_, items, copies_);
    append(made, std::move(items));
    return made;
  }

  ArrayId final_output(const std::string& name) {
    const ArrayId output = output_named(program_, name);
    return copies_.contains(output) ? copies_[output] : output;
  }

  ArrayId wanted_output(const std::string& name) {
    const ArrayId output = final_output(name);
    if (const DType type = program_.arrays[output].type; !is_inexact(type))
      refuse(ErrorKind::type, concat(name, " is ", name_of(type), ", and so has no tangent"), {});
    return output;
  }

  /// The first call for an array asks for its tangent to be computed.
  ArrayId tangent_of(ArrayId array) {
    if (!tangents_.contains(array)) {
      const ArrayInfo info = program_.arrays[array];
      tangents_[array] = like(array, derivative_name(AddedArgument::Role::tangent, info.name), computed(info.type));
    }
    return tangents_[array];
  }

  ExprId tangent_of(ExprId value, const Statement& statement, const Arrays& active) {
    builder_.span = statement.span;
    return Tangents(
        builder_, active, [this](ArrayId array) { return tangent_of(array); }, statement.array)(value);
  }

  /// Appends to `last` what fills it, unless it is the output's tangent itself.
  ArrayId result_for(ArrayId output, bool has_tangent, Items& last) {
    const ArrayInfo info = program_.arrays[output];
    if (has_tangent && !info.argument && !is_half(info.type)) return tangent_of(output);
    const ArrayId result = like(output, derivative_name(AddedArgument::Role::tangent, info.name), info.type);
    const std::vector<IndexId> indices = builder_.add_indices(result);
    const std::vector<ExprId> element = builder_.values_of(indices);
    const ExprId value = has_tangent ? builder_.load(tangent_of(output), element) : builder_.number(0, info.type);
    last.emplace_back(builder_.statement(result, element, exprs_.convert(value, computed(info.type)), indices));
    return result;
  }

  /// Adds the arrays that the item makes active, and returns those that are active where it reads them.
  Arrays spread(const Item& item, Arrays& active) {
    Arrays before = active;
    for (std::size_t known = 0; std::exchange(known, active.size()) != active.size();) {
      for_each_statement({&item, 1}, [&](const Statement& statement) {
        if (Activity(exprs_, [&](const Load& load) { return active.contains(load.array); })(statement.value))
          active.insert(statement.array);
      });
    }
    const Statement* const statement = item.statement();
    const bool reads_only_old = statement && before != active && reads(program_, *statement, statement->array) &&
                                classify_update(program_, *statement, &sizes_).kind == UpdateKind::independent;
    return reads_only_old ? before : active;
  }

  /// Last first, so that only the tangents which a result needs are computed.
  Items with_tangents(Items items, const std::vector<Arrays>& actives) {
    std::vector<Items> parts(items.size());
    for (std::size_t k = items.size(); k-- > 0;) {
      std::vector<const Statement*> left;
      for_each_statement({&items[k], 1}, [&](const Statement& statement) { left.push_back(&statement); });
      const auto asks_for_its_reads = [&](const Statement* statement) {
        if (!tangents_.contains(statement->array)) return false;
        tangent_of(statement->value, *statement, actives[k]);
        return true;
      };
      while (items[k].control() && std::erase_if(left, asks_for_its_reads) > 0) {
      }
      parts[k] = with_tangents(std::move(items[k]), actives[k]);
    }
    items.clear();
    for (Items& part : parts) append(items, std::move(part));
    return items;
  }

  Items with_tangents(Item item, const Arrays& active) {
    Control* const control = item.control();
    if (!control) return with_tangent(std::move(*item.statement()), active);
    for (Item& inner : std::exchange(control->body, {})) append(control->body, with_tangents(std::move(inner), active));
    return {std::move(item)};
  }

  /// The tangent must see the target as each iteration does. Where neither the whole statement's start nor its end
  /// shows that, the two take turns.
  Items with_tangent(Statement primal, const Arrays& active) {
    if (!tangents_.contains(primal.array)) return {primal};
    const Update update = classify_update(program_, primal, &sizes_);
    if (update.kind == UpdateKind::competes) {
      const Fold& fold = update.fold.value();
      const ExprId item = exprs_.convert(fold.item, exprs_[primal.value].type);
      // A sum that is computed again need not have the same bits.
      if (!builder_.has_reduction(item)) return with_winners(primal, fold.op, item, active);
      primal.value = exprs_.apply(fold.op, builder_.old_value(primal), item);
    }
    Statement tangent = primal;
    tangent.array = tangents_[primal.array];
    tangent.value = tangent_of(primal.value, primal, active);
    if (tangent.value == builder_.old_value(tangent)) return {primal};
    if (!is_written_where_read(primal, tangent, true)) {
      reuse_value(primal, update.kind, tangent);
      return {primal, tangent};
    }
    if (update.kind == UpdateKind::independent || !is_written_where_read(primal, tangent, false))
      return {tangent, primal};
    Items steps;
    for (Item& item : as_blocks(builder_, std::move(primal))) append(steps, with_tangents(std::move(item), active));
    return steps;
  }

  /// Whether `primal` may write an element that `reader` reads in the same loops: in that iteration or a later one, or
  /// else in an earlier one.
  bool is_written_where_read(Statement primal, const Statement& reader, bool later) {
    // The prover takes an element to have one value.
    const auto is_unsteady = [&](ExprId id) { return exprs_.reads(id, primal.array); };
    if (is_unsteady(primal.filter)) primal.filter = program_.always;
    bool moves = any_of(primal.subscripts, is_unsteady);
    for (Loop& loop : primal.loops) {
      loop.backward = loop.backward == later;
      moves = moves || is_unsteady(exprs_.count(program_.indices[loop.index].range));
    }
    return any_of(uses_in(program_, reader), [&](const Use& use) {
      const Expr& read = exprs_[use.expr];
      if (!read.as<Load>() || read.as<Load>()->array != primal.array) return false;
      if (moves || any_of(read.operands, is_unsteady)) return true;
      Prover prover(program_, &sizes_);
      Claim order = comes_later(prover, program_, primal.loops);
      if (later) order = order || agree_on(prover, primal.loops);
      return prover.possible(order && feeds(prover, program_, primal, use));
    });
  }

  /// A tangent that follows its statement reads a costly value rather than computes it again.
  void reuse_value(const Statement& primal, UpdateKind kind, Statement& tangent) {
    const ExprId value = exprs_.bare(primal.value);
    const bool is_costly = kind == UpdateKind::recurs || builder_.has_reduction(value);
    if (!is_costly || exprs_[value].formula || is_half(program_.arrays[primal.array].type)) return;
    if (kind != UpdateKind::independent) {
      Prover prover(program_, &sizes_);
      if (prover.possible(comes_later(prover, program_, primal.loops) && writes(prover, primal, primal.subscripts)))
        return;
    }
    tangent.value = replacing(program_, {{value, builder_.old_value(primal)}})(tangent.value);
  }

  /// A scatter of minima or maxima. Of equal values, the bin's old one wins, and then the earliest.
  Items with_winners(const Statement& primal, Op op, ExprId item, const Arrays& active) {
    const ExprId old = builder_.old_value(primal);
    Statement start = primal;
    start.array = like(primal.array, "extreme of " + program_.arrays[primal.array].name, exprs_[item].type);
    start.value = old;
    const ExprId extreme = builder_.old_value(start);
    Statement contest = start;
    contest.value = exprs_.apply(op, extreme, item);

    const auto is_extreme = [&](ExprId value) { return attains(exprs_, value, extreme); };
    Statement tangent = primal;
    tangent.array = tangents_[primal.array];
    tangent.value = tangent_of(item, primal, active);
    tangent.filter = builder_.all({primal.filter, is_extreme(item), exprs_.apply(Op::invert, is_extreme(old))});
    for (Loop& loop : tangent.loops) loop.backward = !loop.backward;
    return {start, contest, tangent, primal};
  }

  /// Has what follows the output's last write read the value that the caller has kept.
  void read_saved(Items& items, ArrayId output, ArrayId value) {
    std::size_t end = items.size();
    while (end > 0 && !arrays_written({&items[end - 1], 1}).contains(output)) --end;
    if (end > 0) rename(builder_, std::span(items).subspan(end), {{output, value}});
  }

  Program& program_;
  Exprs& exprs_;
  Sizes sizes_;
  TreeBuilder builder_;
  std::map<ArrayId, ArrayId> copies_;    ///< of the arguments that are updated
  std::map<ArrayId, ArrayId> tangents_;  ///< that are passed, or have been asked for
};

}  // namespace

Program push_tangents(Program primal, const Derivation& derivation, const RaisedCall& call) {
  ForwardMode pass(primal, call);
  pass.run(derivation);
  verify(primal, "push_tangents");
  call.consulted.insert(pass.consulted().begin(), pass.consulted().end());
  return primal;
}

}  // namespace ricci

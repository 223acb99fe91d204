#include "check/ranges.hpp"

#include "ir/prover.hpp"

namespace ricci {
namespace {

class RangeFinder {
 public:
  RangeFinder(const Resolved& resolved, const ResolvedStatement& statement, const std::vector<Access>& accesses,
              const Table<ArrayId, Progress>& progress, ExprBuilder& builder, Program& program)
      : resolved_(resolved),
        statement_(statement),
        progress_(progress),
        builder_(builder),
        program_(program),
        exprs_(program.exprs) {
    for (const Access& access : accesses) {
      if (access.form) access.sequence ? positions_.push_back(&access) : note(access);
    }
  }

  std::map<IndexId, FullRange> run() {
    std::vector<IndexId> unknown;
    for (const auto* indices : {&statement_.loops, &statement_.reduced}) {
      for (const IndexId index : *indices) {
        const auto& written = resolved_.ranges[index];
        if (!written) {
          unknown.push_back(index);
        } else if (resolved_[written->start].on_host() && resolved_[written->stop].on_host()) {
          // A statement's own loops keep their direction apart from their range.
          program_.indices[index].range = full_ranges_[index].range =
              builder_.range(*written, indices == &statement_.reduced);
        }
      }
    }
    // A position runs over its sequence, whose own range comes first.
    for (std::size_t waiting = positions_.size() + 1; !positions_.empty() && positions_.size() < waiting;) {
      find_ranges(unknown, true);
      waiting = positions_.size();
      std::erase_if(positions_, [&](const Access* position) { return note_position(*position); });
    }
    find_ranges(unknown, false);
    if (!unknown.empty()) refuse_no_range(unknown[0]);
    return std::move(full_ranges_);
  }

 private:
  using Accesses = std::vector<const Access*>;

  void note(const Access& access) {
    for (const auto& entry : access.form.value().coefficients) {
      holding_[entry.first].push_back(&access);
      if (!access.form->whole(exprs_)) shifted_.insert({access.element.array, access.axis, entry.first});
    }
  }

  /// Returns false if the host does not know its sequence's length, or not yet.
  bool note_position(const Access& position) {
    const Term& sequence = resolved_[position.sequence.value()];
    const IndexId index = sequence.as<term::Reduction>()->indices[0];
    if (sequence.operands.size() > 1 || !full_ranges_.contains(index)) return false;
    lengths_[&position] = exprs_.count(program_.indices[index].range);
    note(position);
    return true;
  }

  /// Each source of ranges is used only once those before it have nothing more to give.
  void find_ranges(std::vector<IndexId>& unknown, bool but_for_positions) {
    const auto waits = [&](IndexId index) {
      return but_for_positions &&
             any_of(positions_, [&](const Access* own) { return own->form.value().coefficients.contains(index); });
    };
    const auto apply = [&](auto source) {
      return std::erase_if(unknown, [&](IndexId index) { return !waits(index) && (this->*source)(index); }) > 0;
    };
    apply(&RangeFinder::from_whole_subscripts);
    apply(&RangeFinder::from_own_shifts);
    while (apply(&RangeFinder::from_shared_subscripts) || apply(&RangeFinder::from_fallbacks) ||
           (!but_for_positions && (apply(&RangeFinder::from_data) || apply(&RangeFinder::from_new_arrays)))) {
    }
  }

  [[nodiscard]] std::string name_of_axis(const Access& access) const {
    return access.sequence ? "the sequence"
                           : concat("axis ", access.axis, " of ", program_.arrays[access.element.array].name);
  }
  [[nodiscard]] std::string extent_of(const Access& access) const {
    return access.sequence ? "n" : concat(program_.arrays[access.element.array].name, ".shape[", access.axis, "]");
  }
  [[nodiscard]] bool is_own(const Access& access) const {
    return access.element.array == statement_.array && progress_[statement_.array] != Progress::exists;
  }
  /// Whether its array's shape can be relied on not to wait for this statement.
  [[nodiscard]] bool has_shape(const Access& access) const {
    return access.sequence || (!is_own(access) && progress_[access.element.array] >= Progress::bulk);
  }
  [[nodiscard]] ExprId extent(const Access& access) const {
    return access.sequence ? lengths_.at(&access) : program_.arrays[access.element.array].shape[access.axis];
  }
  [[nodiscard]] bool also_shifted(const Access& access, IndexId index) const {
    return shifted_.contains({access.element.array, access.axis, index});
  }
  [[nodiscard]] bool is_whole(const Access& access) const { return access.form && access.form->whole(exprs_); }
  [[nodiscard]] bool narrows(const Access& access) const {
    return access.element.guarding == Guarding::none && !is_whole(access) &&
           !(is_own(access) && access.element.is_target);
  }
  static std::size_t index_count(const Access& access) { return access.form ? access.form->coefficients.size() : 0; }

  template <class Test>
  Accesses holding(IndexId index, Test test) {
    Accesses found = holding_[index];
    std::erase_if(found, [&](const Access* access) { return !test(*access); });
    return found;
  }

  bool from_whole_subscripts(IndexId index) {
    return from_axes(index, holding(index, [&](const Access& a) {
                       return is_whole(a) && has_shape(a) && a.element.guarding != Guarding::fallback;
                     }));
  }

  bool from_fallbacks(IndexId index) {
    return from_axes(index, holding(index, [&](const Access& a) { return is_whole(a) && has_shape(a); }));
  }

  /// A position that nothing else gives a range runs over the items that there turn out to be.
  bool from_data(IndexId index) {
    const auto counts = [&](const Access* position) {
      if (index_count(*position) != 1 || !position->form.value().coefficients.contains(index)) return false;
      lengths_[position] = builder_.add_length(position->sequence.value(), index);
      const auto is_first_axis = [&](const Access& a) { return a.element.is_target && a.axis == 0 && is_whole(a); };
      if (progress_[statement_.array] != Progress::unwritten || holding(index, is_first_axis).empty())
        refuse_length(program_.lengths.back(), "only the first axis of a new array can have such a length");
      note(*position);
      return true;
    };
    return std::erase_if(positions_, counts) > 0 &&
           (from_whole_subscripts(index) || from_own_shifts(index) || from_fallbacks(index));
  }

  bool from_new_arrays(IndexId index) {
    if (from_axes(index, holding(index, [&](const Access& a) { return is_whole(a) && !is_own(a); }))) return true;
    const auto outgrows = [&](const Access& a) { return is_own(a) && !is_whole(a) && !is_spanned(a.axis); };
    if (!holding(index, outgrows).empty()) return false;
    if (!from_axes(index, holding(index, [&](const Access& a) { return is_whole(a); }))) return false;
    full_ranges_[index].borrowed = true;
    return true;
  }

  /// Whether an earlier statement has run along this axis of the target, over a range of its own.
  [[nodiscard]] bool is_spanned(std::size_t axis) const {
    const auto has_own_range = [&](IndexId index) {
      return !exprs_.any_under(program_.indices[index].range.stop, [&](const Expr& expr) {
        return expr.as<Extent>() && expr.as<Extent>()->array == statement_.array;
      });
    };
    return progress_[statement_.array] == Progress::bulk ||
           any_of(program_.arrays[statement_.array].definers, [&](std::size_t earlier) {
             return any_of(program_[program_.statements[earlier].subscripts[axis]].free, has_own_range);
           });
  }

  bool from_axes(IndexId index, const Accesses& axes) {
    if (axes.empty()) return false;
    const auto exact =
        std::find_if(axes.begin(), axes.end(), [&](const Access* access) { return !also_shifted(*access, index); });
    const Access& giver = exact != axes.end() ? **exact : *axes[0];
    ExprId stop = extent(giver);
    for (const Access* access : exact == axes.end() ? axes : Accesses{})
      stop = exprs_.apply(Op::min, stop, extent(*access));

    const auto writes_same_axis = [&](const Access& access) {
      return !holding(index, [&](const Access& a) { return a.element.is_target && a.axis == access.axis; }).empty();
    };
    for (const Access* access : holding(index, [&](const Access& a) { return is_whole(a); })) {
      if (access->element.guarding == Guarding::fallback && !contains(axes, access)) continue;
      if (is_own(*access) && progress_[statement_.array] != Progress::bulk && writes_same_axis(*access)) continue;
      if (exact != axes.end() || !also_shifted(*access, index)) require_agreement(index, giver, stop, *access);
    }
    settle(index, stop, exact == axes.end(), {});
    return true;
  }

  void require_agreement(IndexId index, const Access& giver, ExprId stop, const Access& access) {
    builder_.require(exprs_.apply(also_shifted(access, index) ? Op::less_equal : Op::equal, stop, extent(access)),
                     {ErrorKind::value,
                      concat("the index ", program_.indices[index].name, " has two different extents"),
                      {giver.span, access.span},
                      concat(name_of_axis(giver), " has extent {}, but ", name_of_axis(access), " has extent {}\n",
                             "to use part of an axis, give the range: for ", program_.indices[index].name, " in ",
                             axis_range(program_.origin, "n"), "; to broadcast, leave the index out")},
                     {stop, extent(access)});
  }

  bool from_own_shifts(IndexId index) {
    return from_shifts(
        index, holding(index, [&](const Access& a) { return narrows(a) && has_shape(a) && index_count(a) == 1; }));
  }

  bool from_shared_subscripts(IndexId index) {
    const auto others_known = [&](const Access& access) {
      return access.form && all_of(access.form->coefficients, [&](const auto& entry) {
               return entry.first == index || full_ranges_.contains(entry.first);
             });
    };
    const Accesses givers =
        holding(index, [&](const Access& a) { return narrows(a) && has_shape(a) && others_known(a); });
    if (program_.origin != 0 && !givers.empty()) {
      const std::string& name = program_.indices[index].name;
      refuse(ErrorKind::value,
             concat("this subscript adds indices that count from 1, and so gives ", name, " no range"),
             {givers[0]->span}, concat("state it: ", name, " in ", axis_range(program_.origin, "n")));
    }
    return from_shifts(index, givers);
  }

  bool from_shifts(IndexId index, const Accesses& givers) {
    if (givers.empty()) return false;
    ExprId stop = within_bounds(index, *givers[0]).stop;
    for (const Access* access : givers) stop = exprs_.apply(Op::min, stop, within_bounds(index, *access).stop);
    settle(index, stop, false, givers);
    full_ranges_[index].shifted = any_of(givers, [&](const Access* access) {
      return index_count(*access) == 1 && exprs_.integer_of(access->form.value().coefficients.at(index)) == 1;
    });
    return true;
  }

  /// Narrows `range(stop)` by the subscripts that hold `index` alone, and by `givers`.
  void settle(IndexId index, ExprId stop, bool can_cut, const Accesses& givers) {
    Range range = exprs_.range_to(stop);
    FullRange full{range, can_cut ? std::optional(stop) : std::nullopt, false};
    std::set<ExprId> applied;
    for (const Access* access :
         holding(index, [&](const Access& a) { return narrows(a) && (index_count(a) == 1 || contains(givers, &a)); })) {
      const Range allowed = within_bounds(index, *access);
      range.start = exprs_.apply(Op::max, range.start, allowed.start);
      if (contains(givers, access) || !applied.insert(allowed.stop).second) continue;
      range.stop = lesser(range.stop, allowed.stop);
      if (full.cut_stop && !is_own(*access)) full.cut_stop = lesser(*full.cut_stop, allowed.stop);
      if (access->element.is_target) require_room(range, stop, *access);
    }
    program_.indices[index].range = range;
    full_ranges_[index] = full;
  }

  /// `min(a, b)`, with the choice made now if it is the same for all sizes.
  ExprId lesser(ExprId a, ExprId b) {
    Prover prover(program_);
    const Linear difference = prover.value(a) - prover.value(b);
    return !difference.is_constant() ? exprs_.apply(Op::min, a, b) : difference.terms[0] <= 0 ? a : b;
  }

  /// `y[i] = a[i]; y[len(a) + j] = b[j]` would narrow to nothing, and so silently drop `b`.
  void require_room(const Range& narrowed, ExprId stop, const Access& target) {
    const ArrayInfo& array = program_.arrays[target.element.array];
    Prover prover(program_);
    if (array.argument || exprs_.integer_of(stop) ||
        prover.possible(below(prover.value(narrowed.start), prover.value(narrowed.stop))))
      return;
    refuse(ErrorKind::value, concat("this is past the end of ", array.name, ", whose shape an earlier statement fixed"),
           {target.span}, concat("give ", array.name, " its whole shape first: ", array.name, " = zeros(...)"));
  }

  /// The values of `index` at which the subscript is in bounds, whatever the values of its other indices.
  Range within_bounds(IndexId index, const Access& access) {
    const AffineSubscript& form = access.form.value();
    ExprId room_below = form.offset;
    ExprId room_above = exprs_.apply(Op::subtract, exprs_.plus(extent(access), -1), form.offset);
    for (const auto& [other, coefficient] : form.coefficients) {
      if (other == index) continue;
      room_below =
          exprs_.apply(Op::add, room_below, extreme(exprs_, Op::min, coefficient, program_.indices[other].range));
      room_above =
          exprs_.apply(Op::subtract, room_above, extreme(exprs_, Op::max, coefficient, program_.indices[other].range));
    }
    const ExprId coefficient = form.coefficients.at(index);
    if (index_count(access) == 1 && exprs_.integer_of(coefficient).value_or(0) < 0 &&
        exprs_.integer_of(form.offset).value_or(1) <= 0) {
      refuse(ErrorKind::value, "this subscript is negative, and only a negative literal counts from the end",
             {access.span},
             concat("count from the extent: ", extent_of(access), program_.origin == 0 ? " - 1 - " : " + 1 - ",
                    program_.indices[index].name));
    }
    const ExprId magnitude = exprs_.apply(Op::abs, coefficient);
    builder_.require(exprs_.apply(Op::less, exprs_.integer(0), magnitude),
                     {ErrorKind::value,
                      concat("this subscript gives ", program_.indices[index].name, " no range"),
                      {access.span},
                      concat("the factor is {}; write for ", program_.indices[index].name, " in ",
                             axis_range(program_.origin, "n"))},
                     {coefficient});
    const ExprId rises = exprs_.apply(Op::less, exprs_.integer(0), coefficient);
    const auto steps = [&](ExprId a, ExprId b) {
      return exprs_.apply(Op::floor_divide, exprs_.select(rises, a, b), magnitude);
    };
    return {exprs_.apply(Op::negate, steps(room_below, room_above)), exprs_.plus(steps(room_above, room_below), 1),
            exprs_.integer(1)};
  }

  [[noreturn]] void refuse_no_range(IndexId index) {
    const std::string& name = program_.indices[index].name;
    const bool is_loop = contains(statement_.loops, index);
    const Accesses reads = holding(index, [&](const Access& a) {
      return !a.sequence && has_shape(a) && a.element.guarding == Guarding::fallback;
    });
    const std::string stop =
        reads.empty() ? "n" : extent_text(program_.arrays[reads[0]->element.array], reads[0]->axis);
    refuse(ErrorKind::value, concat("nothing gives the index ", name, " a range"), {program_.indices[index].span},
           concat(is_loop ? concat("end the statement with: for ", name, " in ", axis_range(program_.origin, stop))
                          : concat("give it one in its reduction: sum[", name, " in ", axis_range(program_.origin, "n"),
                                   "](...)"),
                  "\nif ", name, " is meant as a scalar, pass it as an argument"));
  }

  const Resolved& resolved_;
  const ResolvedStatement& statement_;
  const Table<ArrayId, Progress>& progress_;
  ExprBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  std::map<IndexId, Accesses> holding_;
  Accesses positions_;                       ///< that are not among those yet
  std::map<const Access*, ExprId> lengths_;  ///< of the sequences of those that are
  std::set<std::tuple<ArrayId, std::size_t, IndexId>> shifted_;
  std::map<IndexId, FullRange> full_ranges_;
};

}  // namespace

std::string extent_text(const ArrayInfo& array, std::size_t axis) {
  const std::string name = written_name(array.name);
  return array.shape.size() == 1 ? concat("len(", name, ")") : concat(name, ".shape[", axis, "]");
}

std::map<IndexId, FullRange> infer_ranges(const Resolved& resolved, const ResolvedStatement& statement,
                                          const std::vector<Access>& accesses, const Table<ArrayId, Progress>& progress,
                                          ExprBuilder& builder, Program& program) {
  return RangeFinder(resolved, statement, accesses, progress, builder, program).run();
}

}  // namespace ricci

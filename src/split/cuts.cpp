#include "split/cuts.hpp"

#include "split/windows.hpp"

namespace ricci::split {
namespace {

/// Schedulers take about a millisecond for each.
constexpr std::int64_t most_tasks = std::int64_t{1} << 20;

std::int64_t longest_stretch(const Edges& edges) {
  std::int64_t longest = 0;
  for (std::size_t k = 1; k < edges.size(); ++k) longest = std::max(longest, edges[k] - edges[k - 1]);
  return longest;
}

/// Joins each stretch that is far shorter than the longest to a neighbour. A shifted subscript leaves one at an end.
Edges without_slivers(const Edges& edges) {
  const std::int64_t longest = longest_stretch(edges);
  Edges kept = {0};
  for (const std::int64_t edge : edges) {
    if (edge - kept.back() > longest / 16 && edges.back() - edge > longest / 16) kept.push_back(edge);
  }
  kept.push_back(edges.back());
  return kept;
}

Box first_iteration(Box task) {
  for (Stretch& stretch : task) stretch.end = stretch.begin + 1;
  return task;
}

std::int64_t task_count(const std::vector<Dimension>& dimensions) {
  std::vector<std::int64_t> counts;
  for (const Dimension& dimension : dimensions) counts.push_back(std::ssize(dimension.edges) - 1);
  return saturating_product(counts);
}

}  // namespace

Cutter::Cutter(const Program& program, Sizes& sizes, const Chunks& chunks)
    : program_(program), sizes_(sizes), small_bytes_(chunks.small_bytes) {
  for (const ArrayId array : program.arrays.ids()) {
    if (!program.arrays[array].argument) continue;
    std::vector<std::int64_t> largest;
    for (const Edges& edges : chunks.edges.at(program.arrays[array].name)) {
      edges_[{array, largest.size()}] = {edges.begin(), edges.end()};
      largest.push_back(longest_stretch(edges));
    }
    largest_chunk_ = std::max(largest_chunk_, saturating_product(largest));
  }
}

std::optional<Diagnostic> Cutter::cut(Step& step, std::size_t tentative) {
  std::vector<Dimension>& dimensions = step.dimensions;
  for (Dimension& dimension : dimensions) dimension.edges = edges_at_chunks(step, dimension);
  for (bool halved = true; std::exchange(halved, false);) {
    for (std::size_t k = tentative; k < dimensions.size(); ++k) {
      if (dimensions[k].edges.size() > 2) return std::nullopt;
    }
    if (task_count(dimensions) > most_tasks - tasks_) {
      return Diagnostic{ErrorKind::value,
                        concat("this would take more than ", most_tasks, " tasks"),
                        {step.own.statements[0].span},
                        "use larger chunks"};
    }
    std::vector<std::set<std::int64_t>> middles(dimensions.size());
    std::optional<Diagnostic> diagnostic;
    for_each_task(dimensions, [&](const Box& task) {
      for (const Port& port : step.ports) {
        if (diagnostic || fits(port, Windows(program_, sizes_, step, task).of(port))) continue;
        if (const auto k = dimension_to_halve(step, port, task)) {
          middles[*k].insert(task[*k].begin + task[*k].size() / 2);
        } else {
          diagnostic = too_large(step, port, Windows(program_, sizes_, step, first_iteration(task)).of(port));
        }
      }
    });
    if (diagnostic) return diagnostic;
    for (std::size_t k = 0; k < dimensions.size(); ++k) {
      halved = halved || !middles[k].empty();
      middles[k].insert(dimensions[k].edges.begin(), dimensions[k].edges.end());
      dimensions[k].edges = {middles[k].begin(), middles[k].end()};
    }
  }
  return std::nullopt;
}

/// Those of the access that crosses most edges; of equals, a target's.
Edges Cutter::edges_at_chunks(const Step& step, const Dimension& dimension) {
  Edges best = {0, sizes_.steps(dimension.indices[0]).count};
  for (const Port& port : step.ports) {
    // A step's own writes come first; a plain subscript follows its array's chunks better than a shifted one.
    for (const bool plain : {true, false}) {
      for (const std::vector<ExprId>& subscripts : port.accesses) {
        for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
          if ((program_[subscripts[axis]].as<IndexValue>() != nullptr) != plain) continue;
          Edges found = crossings(dimension, subscripts[axis], edges_[{port.array, axis}]);
          if (found.size() > best.size()) best = std::move(found);
        }
      }
    }
  }
  return best;
}

/// The positions at which an affine subscript enters another chunk, if this dimension is what moves it most.
Edges Cutter::crossings(const Dimension& dimension, ExprId subscript, const std::set<std::int64_t>& edges) {
  auto form = sizes_.affine(subscript);
  if (!form || edges.size() <= 2) return {};
  const auto width = [&](const auto& term) {
    if (!program_.is_fixed(term.first)) return 0.0;
    const Steps steps = sizes_.steps(term.first);
    return std::abs(static_cast<double>(term.second) * static_cast<double>(steps.step) *
                    static_cast<double>(steps.count - 1));
  };
  const auto widest = std::max_element(form->coefficients.begin(), form->coefficients.end(),
                                       [&](const auto& a, const auto& b) { return width(a) < width(b); });
  constexpr double far = 1e18;
  if (widest == form->coefficients.end() || !contains(dimension.indices, widest->first) || width(*widest) == 0 ||
      width(*widest) > far)
    return {};
  const Steps steps = sizes_.steps(Loop{widest->first, dimension.backward});
  const std::int64_t pace = widest->second * steps.step;
  std::erase_if(form->coefficients, [&](const auto& term) { return !program_.is_fixed(term.first); });
  const auto reach = sizes_.interval(*form);
  if (!reach || std::abs(static_cast<double>(reach->low)) > far || std::abs(static_cast<double>(reach->high)) > far)
    return {};

  std::set<std::int64_t> positions = {0, steps.count};
  for (const std::int64_t edge : edges) {
    const std::int64_t distance = pace > 0 ? edge - reach->low : reach->high - edge + 1;
    if (distance > 0) positions.insert(std::min((distance - 1) / std::abs(pace) + 1, steps.count));
  }
  return without_slivers({positions.begin(), positions.end()});
}

bool Cutter::fits(const Port& port, const Box& window) const {
  return size_of(window) <= std::max(2 * largest_chunk_, small_bytes_ / bytes_of(port.type));
}

/// The one that the window shrinks most with. None if even one iteration's window does not fit.
std::optional<std::size_t> Cutter::dimension_to_halve(const Step& step, const Port& port, const Box& task) {
  const auto window_in = [&](const Box& part) { return Windows(program_, sizes_, step, part).of(port); };
  if (!fits(port, window_in(first_iteration(task)))) return std::nullopt;
  std::map<std::pair<std::int64_t, std::int64_t>, std::size_t> ranked;
  for (std::size_t k = 0; k < task.size(); ++k) {
    Box part = task;
    part[k].end = part[k].begin + 1;
    if (task[k].size() > 1) ranked.emplace(std::pair(size_of(window_in(part)), -task[k].size()), k);
  }
  return ranked.begin()->second;
}

Diagnostic Cutter::too_large(const Step& step, const Port& port, const Box& window) {
  const auto spread = [&](std::size_t axis) {
    const std::set<std::int64_t>& edges = edges_[{port.array, axis}];
    return std::pair(std::distance(edges.upper_bound(window[axis].begin), edges.lower_bound(window[axis].end)),
                     window[axis].size());
  };
  std::size_t axis = 0;
  for (std::size_t other = 1; other < window.size(); ++other) axis = spread(other) > spread(axis) ? other : axis;

  const ArrayInfo& array = program_.arrays[port.array];
  std::vector<Span> spans;
  for (const Statement& statement : step.own.statements) {
    if (statement.array == port.array && !port.writes.empty()) spans.push_back(statement.target_span);
  }
  for (const auto& [load, position] : step.port_of_load) {
    if (&step.ports[position] == &port && spans.empty()) spans.push_back(program_[load].span);
  }
  const bool is_whole = window[axis].size() == sizes_.extent(port.array, axis);
  const std::string fix = array.argument ? concat("pass ", array.name, ".rechunk({", axis, ": -1})")
                                         : std::string("raise Dask's setting array.chunk-size");
  return {
      ErrorKind::value,
      concat("one worker would need ", is_whole ? "all" : concat(window[axis].size(), " elements"), " of axis ", axis,
             " of ", array.name),
      spans,
      concat("however the loops are cut, a task holds ", array.name, "[",
             join(window, ", ", [](const Stretch& stretch) { return concat(stretch.begin, ":", stretch.end); }),
             "], which is ", size_of(window) * bytes_of(port.type), " bytes\nif a worker has room for that, ", fix)};
}

void Cutter::note(const Step& step) {
  tasks_ += task_count(step.dimensions);
  for (const Port& port : step.ports) {
    const std::vector<std::int64_t> shape = sizes_.shape(port.array);
    if (port.writes.empty() || program_.arrays[port.array].argument ||
        written_[port.array] >= static_cast<double>(saturating_product(shape)))
      continue;
    for_each_task(step.dimensions, [&](const Box& task) {
      const Box box = Windows(program_, sizes_, step, task).around(port.array, port.writes);
      written_[port.array] += static_cast<double>(size_of(box));
      for (std::size_t axis = 0; axis < box.size(); ++axis)
        edges_[{port.array, axis}].insert({0, box[axis].begin, shape[axis]});
    });
  }
}

std::vector<Edges> Cutter::edges_of(ArrayId array) {
  std::vector<Edges> all;
  for (const std::int64_t extent : sizes_.shape(array)) {
    std::set<std::int64_t> edges = edges_[{array, all.size()}];
    edges.insert({0, extent});
    all.push_back(without_slivers({edges.begin(), edges.end()}));
  }
  return all;
}

}  // namespace ricci::split

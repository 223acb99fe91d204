// One traversal feeds a tuple of sinks.

#include "api/engine.hpp"
#include "api/executable.hpp"
#include "harness.hpp"
#include "plain_caller.hpp"
#include "plan/scratch.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace {

using namespace ricci;

/// Runs the launches that `build` adds. Its buffers are the arrays, in order.
void run(const std::vector<Array>& arrays, const std::function<void(PlanBuilder&, Nest&)>& build) {
  std::vector<Argument> arguments;
  for (const Array& array : arrays) arguments.emplace_back("x", array);
  PlainCaller caller;
  caller.scratch = arrays[0];
  Plan plan;
  Engine("s = x[0]", {}).inspect({arguments.data(), 1}, caller, [&](const Request& request) {
    Program program = request.forms.program;
    PlanBuilder builder(request, program);
    for (std::size_t k = 0; k < arrays.size(); ++k)
      builder.plan.buffers.add({Buffer::Source::argument, k, arrays[k].view().type, {arrays[k].size()}, {1}});
    Nest nest(request, builder.plan);
    build(builder, nest);
    place_scratch(plan = builder.plan);
  });
  Runtime& runtime = arrays[0].view().device == cpu() ? cpu_runtime() : cuda_runtime(0);
  const Entered entered(runtime);
  Executable(plan, runtime, nullptr, false).run(arguments, {}, caller, nullptr);
}

template <class T>
std::vector<T> values_of(const Array& array) {
  const Array host = copy(array.view(), cpu());
  return {host.data<T>(), host.data<T>() + host.size()};
}

Floats ramp(std::int64_t count) {
  Floats values;
  for (std::int64_t k = 0; k < count; ++k) values.push_back(static_cast<float>(k * 7919 % 101));
  return values;
}

/// The sum, the first greatest and the least of each row of a matrix with these strides.
void check_folds(Device device, std::int64_t rows, std::int64_t length, const std::vector<std::int64_t>& strides) {
  const Floats x = ramp(rows * length);
  std::vector<double> sums(rows);
  std::vector<std::int64_t> greatest(rows);
  Floats least(rows, 101);
  const std::vector<Array> arrays = {on(device, x), on(device, sums), on(device, greatest), on(device, least)};
  run(arrays, [&](PlanBuilder& builder, Nest& nest) {
    nest.add_axis(rows, false);
    nest.add_axis(length, true);
    nest.routine.sinks.folds = {{"sum", DType::float64}, {"argmax", DType::float32}, {"min", DType::float32}};
    nest.begin(Role::run);
    const Reg item = nest.read(nest.add_access({BufferId{0}, 0, strides}));
    for (int k = 0; k < 3; ++k)
      nest.emit(Code::deliver, DType::boolean, {nest.convert(item, nest.routine.sinks.folds[k].item)}, k);
    nest.begin(Role::finish);
    std::vector<Reg> totals;
    for (std::uint32_t k = 0; k < 3; ++k) {
      nest.add_store({BufferId{k + 1}, 0, {1}});
      totals.push_back(nest.emit(Code::argument, arrays[k + 1].view().type, {}, k));
    }
    nest.emit(Code::result, DType::boolean, totals);
    schedule_reduce(builder, nest, "");
  });
  for (std::int64_t i = 0; i < rows; ++i) {
    const auto at = [&](std::int64_t j) { return x[i * strides[0] + j * strides[1]]; };
    for (std::int64_t j = 0; j < length; ++j) {
      sums[i] += at(j);
      greatest[i] = at(j) > at(greatest[i]) ? j : greatest[i];
      least[i] = std::min(least[i], at(j));
    }
  }
  EXPECT(values_of<double>(arrays[1]) == sums);
  EXPECT(values_of<std::int64_t>(arrays[2]) == greatest);
  EXPECT(floats(arrays[3]) == least);
}

}  // namespace

TEST(a_map_feeds_several_stores) {
  constexpr std::int64_t count = 1003;
  const Floats x = ramp(count);
  const std::vector<Array> arrays = {on(device, x), on(device, x), on(device, std::vector<std::int8_t>(count)),
                                     on(device, x)};
  run(arrays, [&](PlanBuilder& builder, Nest& nest) {
    nest.add_axis(count, false);
    for (std::uint32_t k = 1; k < 4; ++k) nest.add_store({BufferId{k}, 0, {1}});
    nest.begin(Role::value);
    const Reg own = nest.read(nest.add_access({BufferId{0}, 0, {1}}));
    nest.emit(Code::result, DType::boolean,
              {nest.apply(Op::negate, own), nest.convert(own, DType::int8), nest.apply(Op::multiply, own, own)});
    schedule_map(builder, nest, "");
  });
  const Floats negated = floats(arrays[1]);
  const auto narrowed = values_of<std::int8_t>(arrays[2]);
  const Floats squared = floats(arrays[3]);
  for (std::int64_t k = 0; k < count; ++k)
    EXPECT(negated[k] == -x[k] && narrowed[k] == static_cast<int>(x[k]) && squared[k] == x[k] * x[k]);
}

TEST(a_reduction_feeds_several_folds_along_rows) { check_folds(device, 37, 300, {300, 1}); }
TEST(a_reduction_feeds_several_folds_across_rows) { check_folds(device, 36, 300, {1, 36}); }
TEST(a_reduction_feeds_several_folds_in_parts) { check_folds(device, 1, 140001, {0, 1}); }

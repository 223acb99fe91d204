// The C interface. It is a shared library of its own, and no part of the static one.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "api/engine.hpp"
#include "c/names.hpp"
#include "c/pointers.hpp"
#include "c/traced.hpp"
#include "ir/diagnostic.hpp"
#include "ir/scalar.hpp"
#include "ricci/kernel.hpp"
#include "ricci/ricci.h"

struct ricci_error {
  ricci::Error error;
};

struct ricci_kernel {
  explicit ricci_kernel(ricci::Kernel made)
      : kernel(std::move(made)),
        engine(ricci::KernelAccess::engine_of(kernel)),
        names(ricci::names_in(engine.syntax())) {}

  ricci::Kernel kernel;
  ricci::Engine& engine;
  std::vector<ricci_name> names;
};

struct ricci_array {
  explicit ricci_array(ricci::Array owner) : array(std::move(owner)) {
    const ricci::View& own = array.view();
    view = {own.data,           static_cast<std::int32_t>(own.type) + 1,
            own.rank,           own.extents.data(),
            own.strides.data(), static_cast<std::int32_t>(own.device.kind),
            own.device.ordinal, own.writable ? 0U : std::uint64_t{RICCI_READ_ONLY}};
  }
  ricci_array(const ricci_array&) = delete;
  ricci_array& operator=(const ricci_array&) = delete;

  ricci::Array array;
  ricci_view view{};
};

namespace ricci {
namespace {

static_assert(RICCI_COMPLEX128 == dtype_count && RICCI_FLOAT32 == static_cast<int>(DType::float32) + 1);
static_assert(RICCI_INTERNAL_ERROR == static_cast<int>(ErrorKind::internal) + 1);
static_assert(RICCI_MAX_RANK == max_rank && RICCI_BATCH == static_cast<int>(Transform::Kind::batch) + 1);
static_assert(RICCI_CUDA == static_cast<int>(DeviceKind::cuda));

/// Returned when there is no memory for another error, and never freed.
ricci_error out_of_memory{{ErrorKind::environment, "out of memory"}};

ricci_error* current_error() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new ricci_error{error};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::system_error& error) {
    return new ricci_error{{ErrorKind::environment, error.what()}};
  } catch (const std::exception& error) {
    return new ricci_error{InternalError(error.what())};
  } catch (...) {
    return new ricci_error{InternalError("an unknown exception")};
  }
} catch (...) {
  return &out_of_memory;
}

template <class T>
void clear_output(T** output) {
  require(output, "the place for the result");
  *output = nullptr;
}

Options to_options(std::span<const ricci_option> given, Additions& additions) {
  Options options;
  for (const ricci_option& option : given) {
    require(option.name, "an option's name");
    const std::string_view name = option.name;
    require(option.value, concat("the value of the option ", name));
    const auto is = [&, value = std::string_view(option.value)](std::string_view yes, std::string_view no) {
      if (value == yes || value == no) return value == yes;
      throw Error(ErrorKind::value, concat("the option ", name, " is ", yes, " or ", no, ", not ", value));
    };
    if (name == "deterministic") {
      options.deterministic = is("true", "false");
    } else if (name == "regroup") {
      options.regroup = is("true", "false");
    } else if (name == "tf32") {
      options.tf32 = is("true", "false");
    } else if (name == "check") {
      options.check = is("now", "deferred") ? Check::now : Check::deferred;
    } else if (name == "origin") {
      options.origin = is("0", "1") ? 0 : 1;
    } else if (name == "strict") {
      additions.is_strict = is("true", "false");
    } else if (name == "cpp") {
      options.cpp = option.value;
    } else {
      throw Error(ErrorKind::value,
                  concat("there is no option ", name,
                         "\n  there are deterministic, regroup, tf32, check, cpp, origin and strict"));
    }
  }
  return options;
}

Device to_device(std::int32_t kind, std::int32_t ordinal) {
  if (kind != RICCI_CPU && kind != RICCI_CUDA)
    throw Error(ErrorKind::value, concat("the device ", kind, " is neither RICCI_CPU nor RICCI_CUDA"));
  return kind == RICCI_CPU ? cpu() : cuda(ordinal);
}

View to_view(const ricci_view& given, std::string_view name) {
  if (given.type < RICCI_BOOL || given.type > RICCI_COMPLEX128)
    throw Error(ErrorKind::type, concat(name, " has the unknown element type ", given.type));
  if (given.rank < 0 || given.rank > max_rank)
    throw Error(ErrorKind::value, concat(name, " has ", given.rank, " axes, but ricci takes 0 to ", max_rank));
  if (given.rank > 0 && given.extents == nullptr) throw Error(ErrorKind::value, concat(name, " has no extents"));
  if ((given.flags & ~std::uint64_t{RICCI_READ_ONLY | RICCI_SCALAR}) != 0)
    throw Error(ErrorKind::value, concat(name, " has unknown flags: ", given.flags));

  View view{.data = given.data,
            .type = static_cast<DType>(given.type - 1),
            .rank = given.rank,
            .device = to_device(given.device, given.ordinal),
            .writable = (given.flags & RICCI_READ_ONLY) == 0};
  std::uint64_t dense = 1;
  for (int axis = given.rank; axis-- > 0; dense *= given.extents[axis]) {
    view.extents[axis] = given.extents[axis];
    view.strides[axis] = given.strides != nullptr ? given.strides[axis] : static_cast<std::int64_t>(dense);
  }
  return view;
}

Argument to_argument(const ricci_argument& given) {
  require(given.name, "an argument's name");
  const View view = to_view(given.view, given.name);
  if ((given.view.flags & RICCI_SCALAR) == 0) return {given.name, view};
  if (view.rank != 0 || view.device != cpu() || view.data == nullptr)
    throw Error(ErrorKind::value, concat(given.name, " is a host scalar, so it needs rank 0 and data on the CPU"));
  return std::visit([&](auto value) { return Argument(given.name, value); }, read_element(view.data, view.type));
}

/// In the thread's own memory, so that a warm call allocates none. They last until its next call.
std::span<const Argument> to_arguments(const ricci_argument* first, std::size_t count) {
  thread_local std::vector<Argument> own;
  std::vector<Argument>& arguments = own;
  arguments.clear();
  for (const ricci_argument& argument : items(first, count, "the list of arguments"))
    arguments.push_back(to_argument(argument));
  return arguments;
}

void require_room(const ricci_kernel& kernel, std::size_t room) {
  if (room == kernel.engine.result_count()) return;
  throw Error(ErrorKind::type, concat("this program has ", counted(kernel.engine.result_count(), "result", "results"),
                                      ", but there is room for ", room));
}

/// For a question about a call, which runs nothing.
class Asker final : public Caller {
 public:
  [[nodiscard]] bool trusts_arrays() const override { return false; }
  Stream begin(Device /*device*/, Runtime& /*runtime*/) override { refuse_to_run(); }
  void* add_new_result(DType /*type*/, std::span<const std::int64_t> /*shape*/) override { refuse_to_run(); }
  void add_given_result(std::size_t /*argument*/) override { refuse_to_run(); }
  void* allocate_scratch(std::size_t /*bytes*/) override { refuse_to_run(); }
  void warn(const std::string& /*text*/) override {}

 private:
  [[noreturn]] static void refuse_to_run() { throw InternalError("a question has started a run"); }
};

}  // namespace
}  // namespace ricci

const char* ricci_version() { return RICCI_VERSION; }

int32_t ricci_cuda_device_count() try { return ricci::cuda_device_count(); } catch (...) {
  return 0;
}

int32_t ricci_error_kind(const ricci_error* error) {
  return error != nullptr ? static_cast<int>(error->error.kind()) + 1 : 0;
}
const char* ricci_error_text(const ricci_error* error) { return error != nullptr ? error->error.what() : ""; }
const char* ricci_error_field(const ricci_error* error, const char* name) {
  return error != nullptr && name != nullptr ? error->error.field(name) : nullptr;
}
void ricci_error_free(ricci_error* error) {
  if (error != &ricci::out_of_memory) delete error;
}

ricci_error* ricci_kernel_create(const char* source, const ricci_option* options, size_t option_count,
                                 ricci_kernel** kernel) {
  return ricci_kernel_create_with_functions(source, options, option_count, nullptr, 0, kernel);
}

ricci_error* ricci_kernel_create_with_functions(const char* source, const ricci_option* options, size_t option_count,
                                                const ricci_function* functions, size_t function_count,
                                                ricci_kernel** kernel) try {
  ricci::clear_output(kernel);
  ricci::require(source, "the source");
  ricci::Additions additions{ricci::to_traced(ricci::items(functions, function_count, "the list of functions"))};
  ricci::Options own = ricci::to_options(ricci::items(options, option_count, "the list of options"), additions);
  *kernel = new ricci_kernel(ricci::KernelAccess::kernel_of(
      std::make_shared<ricci::Engine>(source, std::move(own), ricci::Overrides{}, std::move(additions))));
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

ricci_error* ricci_kernel_transform(const ricci_kernel* kernel, int32_t transform, const char* const* names,
                                    size_t name_count, ricci_kernel** transformed) try {
  ricci::clear_output(transformed);
  ricci::require(kernel, "the kernel");
  if (transform < RICCI_GRADIENT || transform > RICCI_BATCH)
    throw ricci::Error(ricci::ErrorKind::value, ricci::concat("there is no transform ", transform));
  std::vector<std::string> all;
  for (const char* const name : ricci::items(names, name_count, "the list of names")) {
    ricci::require(name, "a name");
    all.emplace_back(name);
  }
  *transformed = new ricci_kernel(ricci::KernelAccess::kernel_of(
      kernel->engine.transformed(static_cast<ricci::Transform::Kind>(transform - 1), all)));
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

const ricci_name* ricci_kernel_names(const ricci_kernel* kernel) {
  return kernel != nullptr ? kernel->names.data() : nullptr;
}
size_t ricci_kernel_result_count(const ricci_kernel* kernel) {
  return kernel != nullptr ? kernel->engine.result_count() : 0;
}

ricci_error* ricci_kernel_results(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                                  ricci_result* results, size_t result_count) try {
  std::ranges::fill(ricci::items(results, result_count, "the list of results"), ricci_result{});
  ricci::require(kernel, "the kernel");
  ricci::require_room(*kernel, result_count);
  ricci::Asker asker;
  const auto found = kernel->engine.results(ricci::to_arguments(arguments, argument_count), asker);
  for (std::size_t k = 0; k < result_count; ++k) {
    const auto& [type, rank, extents, argument] = found.at(k);
    results[k] = {static_cast<std::int32_t>(type) + 1, rank, {}, argument ? static_cast<std::int64_t>(*argument) : -1};
    std::copy_n(extents.begin(), rank, results[k].extents);
  }
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

ricci_error* ricci_kernel_run(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                              void* stream, ricci_array** results, size_t result_count) try {
  std::ranges::fill(ricci::items(results, result_count, "the list of results"), nullptr);
  ricci::require(kernel, "the kernel");
  if (result_count != 0) ricci::require_room(*kernel, result_count);
  if (result_count == 0 && kernel->engine.result_count() == 1) {
    kernel->kernel(ricci::to_arguments(arguments, argument_count), static_cast<ricci::Stream>(stream));
    return nullptr;
  }
  std::vector<ricci::Array> arrays =
      kernel->kernel.run(ricci::to_arguments(arguments, argument_count), static_cast<ricci::Stream>(stream));
  std::vector<std::unique_ptr<ricci_array>> made;
  for (std::size_t k = 0; k < result_count; ++k) made.push_back(std::make_unique<ricci_array>(std::move(arrays[k])));
  for (std::size_t k = 0; k < result_count; ++k) results[k] = made[k].release();
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

ricci_error* ricci_kernel_explain(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                                  char** text) try {
  ricci::clear_output(text);
  ricci::require(kernel, "the kernel");
  *text = strdup(kernel->kernel.explain(ricci::to_arguments(arguments, argument_count)).c_str());
  return *text != nullptr ? nullptr : &ricci::out_of_memory;
} catch (...) {
  return ricci::current_error();
}

void ricci_text_free(char* text) { std::free(text); }
void ricci_kernel_free(ricci_kernel* kernel) { delete kernel; }

ricci_error* ricci_copy(const ricci_view* source, int32_t device, int32_t ordinal, void* stream,
                        ricci_array** copy) try {
  ricci::clear_output(copy);
  ricci::require(source, "the source of the copy");
  *copy = new ricci_array(ricci::copy(ricci::to_view(*source, "the source of the copy"),
                                      ricci::to_device(device, ordinal), static_cast<ricci::Stream>(stream)));
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

const ricci_view* ricci_array_view(const ricci_array* array) { return array != nullptr ? &array->view : nullptr; }
void ricci_array_free(ricci_array* array) { delete array; }

ricci_error* ricci_synchronize() try {
  ricci::synchronize();
  return nullptr;
} catch (...) {
  return ricci::current_error();
}

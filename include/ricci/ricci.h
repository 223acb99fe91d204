/* ricci for C, and for languages that call C. Link libricci_c, which is the CMake target ricci::c.
 *
 * A function that can fail returns null on success, and otherwise an error for the caller to free. It then sets its
 * outputs to null. The functions that free take null. All may be called from many threads at once. */

#ifndef RICCI_H
#define RICCI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ricci_error ricci_error;
typedef struct ricci_kernel ricci_kernel;
typedef struct ricci_array ricci_array;

/* The kinds of error. More may be added. */
enum {
  RICCI_VALUE_ERROR = 1,       /* the program, or the arguments' sizes or values */
  RICCI_TYPE_ERROR = 2,        /* the arguments' names, types or devices */
  RICCI_INDEX_ERROR = 3,       /* a subscript out of bounds */
  RICCI_ENVIRONMENT_ERROR = 4, /* a compiler, library, device or memory that is missing or failed */
  RICCI_INTERNAL_ERROR = 5     /* a bug in ricci */
};

/* The element types. Zero is none, so that a type that was left out is an error. */
enum {
  RICCI_BOOL = 1,
  RICCI_INT8 = 2,
  RICCI_INT16 = 3,
  RICCI_INT32 = 4,
  RICCI_INT64 = 5,
  RICCI_UINT8 = 6,
  RICCI_UINT16 = 7,
  RICCI_UINT32 = 8,
  RICCI_UINT64 = 9,
  RICCI_FLOAT16 = 10,
  RICCI_BFLOAT16 = 11,
  RICCI_FLOAT32 = 12,
  RICCI_FLOAT64 = 13,
  RICCI_COMPLEX64 = 14,
  RICCI_COMPLEX128 = 15
};

/* The kinds of device. */
enum { RICCI_CPU = 0, RICCI_CUDA = 1 };

/* A view's flags. */
enum {
  RICCI_READ_ONLY = 1, /* it cannot be a target */
  RICCI_SCALAR = 2     /* it is a host scalar, of rank 0 on the CPU, which takes the type of the arrays beside it */
};

/* An array that someone else owns. */
typedef struct ricci_view {
  void* data;
  int32_t type;
  int32_t rank;
  const int64_t* extents;
  const int64_t* strides; /* in elements, and of any sign; null means dense and row-major */
  int32_t device;
  int32_t ordinal; /* which CUDA device */
  uint64_t flags;
} ricci_view;

typedef struct ricci_argument {
  const char* name;
  ricci_view view;
} ricci_argument;

/* "deterministic", "regroup" and "tf32" take "true" or "false"; "check" takes "now" or "deferred"; "cpp" takes source;
 * "origin" takes "0", or "1" for axes that count from 1; "strict" takes "true", or "false" to allow a ?? that does
 * nothing. */
typedef struct ricci_option {
  const char* name;
  const char* value;
} ricci_option;

/* One step of a traced function. `operation` is one of:
 *   null, for the host scalar `number`;
 *   a function of the language, or the name of an operator: negate, invert, add, subtract, multiply, divide,
 *     floor_divide, modulo, power, bit_and, bit_or, bit_xor, shift_left, shift_right, equal, not_equal, less,
 * less_equal; a type, such as "float32", for a cast; "where", of a condition and two branches; "require", of a
 * condition and a value. It gives the value, and if the condition is false, the call fails with an error whose field
 * "code" is `code`. */
typedef struct ricci_step {
  const char* operation;
  int32_t operand_count;
  int32_t operands[3]; /* from 0, among the function's parameters, which its earlier steps follow */
  int32_t code;
  int32_t number_type;
  const void* number;
} ricci_step;

/* A function of scalars that a program may call, as the operations that it does. */
typedef struct ricci_function {
  const char* name;
  const ricci_step* steps;
  int32_t step_count;
  int32_t parameter_count;
  int32_t result; /* numbered as an operand is */
} ricci_function;

/* What a program does with a name. One with no flag is a number if it is passed, and otherwise an index or a constant.
 */
enum {
  RICCI_ARRAY = 1,   /* it is subscripted. It must be passed, unless it is written */
  RICCI_WRITTEN = 2, /* it is updated if it is passed, and otherwise new */
  RICCI_RETURNED = 4
};

typedef struct ricci_name {
  const char* name;
  uint64_t flags;
} ricci_name;

enum { RICCI_MAX_RANK = 16 };

/* What a call would give. */
typedef struct ricci_result {
  int32_t type;
  int32_t rank;
  int64_t extents[RICCI_MAX_RANK]; /* all -1 if the program has a length from data, which only a run can find */
  int64_t argument;                /* its position among the arguments if it is passed by name, and otherwise -1 */
} ricci_result;

/* The transforms: see docs/gradients.md. */
enum {
  RICCI_GRADIENT = 1, /* its results are the gradients of these arguments */
  RICCI_TANGENT = 2,  /* its results are the tangents of these results */
  RICCI_BATCH = 3     /* these arguments have a new first axis, and so have the results */
};

/* Such as "0.1.0". */
const char* ricci_version(void);
/* 0 without a driver. Initialises the driver. */
int32_t ricci_cuda_device_count(void);

/* 0 for null. */
int32_t ricci_error_kind(const ricci_error* error);
/* It lasts as long as the error, and is empty for null. */
const char* ricci_error_text(const ricci_error* error);
/* A part of the error, such as "array" or "line", which lasts as long as it does; or null. docs/cpp.md lists them. */
const char* ricci_error_field(const ricci_error* error, const char* name);
void ricci_error_free(ricci_error* error);

/* Parses a program. All text is UTF-8, and is copied. */
ricci_error* ricci_kernel_create(const char* source, const ricci_option* options, size_t option_count,
                                 ricci_kernel** kernel);
/* The same, for a program that calls traced functions, which are copied too. */
ricci_error* ricci_kernel_create_with_functions(const char* source, const ricci_option* options, size_t option_count,
                                                const ricci_function* functions, size_t function_count,
                                                ricci_kernel** kernel);
/* Makes another kernel, which may outlive this one. */
ricci_error* ricci_kernel_transform(const ricci_kernel* kernel, int32_t transform, const char* const* names,
                                    size_t name_count, ricci_kernel** transformed);
/* The names that the program's text has for arrays and numbers: those that it returns, in order, and then the rest,
 * sorted. A null name ends the list, which lasts as long as the kernel. Null for null. */
const ricci_name* ricci_kernel_names(const ricci_kernel* kernel);
/* 0 for null. */
size_t ricci_kernel_result_count(const ricci_kernel* kernel);
/* The results of a call with these arguments, so that the caller can allocate them and pass each as "out". Reads no
 * array, and compiles nothing. `result_count` is the kernel's. */
ricci_error* ricci_kernel_results(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                                  ricci_result* results, size_t result_count);
/* Runs the program on its arrays' device. GPU work is queued on `stream`, a cudaStream_t or CUstream that must outlive
 * the results; null is the default stream. `result_count` is the kernel's, or 0 if no results are wanted. The caller
 * frees each result. One that was passed, by its own name or as "out", only refers to the caller's memory. */
ricci_error* ricci_kernel_run(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                              void* stream, ricci_array** results, size_t result_count);
/* What such a call would do, as text for people, which the caller frees with ricci_text_free. */
ricci_error* ricci_kernel_explain(const ricci_kernel* kernel, const ricci_argument* arguments, size_t argument_count,
                                  char** text);
void ricci_text_free(char* text);
/* Results outlive their kernel. */
void ricci_kernel_free(ricci_kernel* kernel);

/* Copies a dense row-major array to a device. Runs on `stream`, and returns when the copy is complete. */
ricci_error* ricci_copy(const ricci_view* source, int32_t device, int32_t ordinal, void* stream, ricci_array** copy);
/* It lasts as long as the array, always has strides, and is null for null. */
const ricci_view* ricci_array_view(const ricci_array* array);
void ricci_array_free(ricci_array* array);

/* Waits for the devices that have run deferred checks, and returns the first error that those have found. */
ricci_error* ricci_synchronize(void);

#ifdef __cplusplus
}
#endif

#endif

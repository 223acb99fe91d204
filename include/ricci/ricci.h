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

/* "deterministic", "regroup" and "tf32" take "true" or "false"; "check" takes "now" or "deferred"; "cpp" takes source.
 */
typedef struct ricci_option {
  const char* name;
  const char* value;
} ricci_option;

/* Such as "0.1.0". */
const char* ricci_version(void);
/* 0 without a driver. Initialises the driver. */
int32_t ricci_cuda_device_count(void);

/* 0 for null. */
int32_t ricci_error_kind(const ricci_error* error);
/* It lasts as long as the error, and is empty for null. */
const char* ricci_error_text(const ricci_error* error);
void ricci_error_free(ricci_error* error);

/* Parses a program. All text is UTF-8, and is copied. */
ricci_error* ricci_kernel_create(const char* source, const ricci_option* options, size_t option_count,
                                 ricci_kernel** kernel);
/* 0 for null. */
size_t ricci_kernel_result_count(const ricci_kernel* kernel);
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

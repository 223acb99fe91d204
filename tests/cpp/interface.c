/* The C interface, on the device that the argument names: "cpu" or "gpu". */

#include <ricci/ricci.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: expected %s\n", __LINE__, #condition), exit(1)))

static int32_t device;

static int fails(int32_t kind, const char* text, ricci_error* error) {
  const int as_expected = ricci_error_kind(error) == kind && strstr(ricci_error_text(error), text) != NULL;
  if (!as_expected) puts(ricci_error_text(error));
  ricci_error_free(error);
  return as_expected;
}

static int works(ricci_error* error) { return fails(0, "", error); }

static ricci_kernel* kernel_of(const char* source, const char* option, const char* value) {
  ricci_kernel* kernel;
  EXPECT(works(ricci_kernel_create(source, &(ricci_option){option, value}, option != NULL, &kernel)));
  return kernel;
}

static ricci_array* on_device(void* values, int32_t type, int64_t count) {
  ricci_array* array;
  EXPECT(works(ricci_copy(&(ricci_view){values, type, 1, &count}, device, 0, NULL, &array)));
  return array;
}

/* Frees the array. */
static int holds(ricci_array* array, void* stream, const float* expected, size_t count) {
  ricci_array* host;
  EXPECT(works(ricci_copy(ricci_array_view(array), RICCI_CPU, 0, stream, &host)));
  const ricci_view* view = ricci_array_view(host);
  const int same = view->type == RICCI_FLOAT32 && (view->rank == 0 ? 1 : (size_t)view->extents[0]) == count &&
                   memcmp(view->data, expected, count * sizeof(float)) == 0;
  ricci_array_free(host);
  ricci_array_free(array);
  return same;
}

static void a_column_major_layer_on_a_stream(void) {
  void* const per_thread_stream = (void*)2;
  ricci_kernel* layer = kernel_of("z[i] = h(g * sum[j](A[i,j]))", "cpp", "float h(float d) { return d + 5; }");
  ricci_array* memory = on_device((float[]){1, 2, 3, 4, 5, 6}, RICCI_FLOAT32, 6);
  const ricci_argument arguments[] = {
      {"A", {ricci_array_view(memory)->data, RICCI_FLOAT32, 2, (int64_t[]){2, 3}, (int64_t[]){1, 2}, device}},
      {"g", {.data = &(double){0.5}, .type = RICCI_FLOAT64, .flags = RICCI_SCALAR}}};
  char* text;
  EXPECT(works(ricci_kernel_explain(layer, arguments, 2, &text)) && strstr(text, "form: reduction") != NULL);
  ricci_text_free(text);
  ricci_array* z;
  EXPECT(works(ricci_kernel_run(layer, arguments, 2, per_thread_stream, &z, 1)));
  ricci_kernel_free(layer);
  EXPECT(ricci_array_view(z)->device == device && ricci_array_view(z)->strides[0] == 1);
  EXPECT(holds(z, per_thread_stream, (float[]){9.5, 11}, 2));
  ricci_array_free(memory);
}

static void several_results(void) {
  ricci_kernel* kernel = kernel_of("low = min[i](x[i]); high = max[i](x[i]); return low, high", NULL, NULL);
  ricci_array* x = on_device((float[]){3, 1, 4}, RICCI_FLOAT32, 3);
  const ricci_argument argument = {"x", *ricci_array_view(x)};
  ricci_array* results[2] = {x, x};
  EXPECT(ricci_kernel_result_count(kernel) == 2);
  EXPECT(fails(RICCI_TYPE_ERROR, "2 results", ricci_kernel_run(kernel, &argument, 1, NULL, results, 1)) && !results[0]);
  EXPECT(works(ricci_kernel_run(kernel, &argument, 1, NULL, results, 2)));
  EXPECT(holds(results[0], NULL, (float[]){1}, 1) && holds(results[1], NULL, (float[]){4}, 1));
  ricci_array_free(x);
  ricci_kernel_free(kernel);
}

static void a_length_from_data(void) {
  ricci_kernel* kernel = kernel_of("y[k] = filter[i](x[i] if x[i] > 2)[k]", NULL, NULL);
  ricci_array* x = on_device((float[]){3, 1, 4}, RICCI_FLOAT32, 3);
  ricci_array* y;
  EXPECT(works(ricci_kernel_run(kernel, &(ricci_argument){"x", *ricci_array_view(x)}, 1, NULL, &y, 1)));
  EXPECT(holds(y, NULL, (float[]){3, 4}, 2));
  ricci_array_free(x);
  ricci_kernel_free(kernel);
}

static void bins_in_place(void) {
  ricci_kernel* now = kernel_of("c[a[i]] += 1", "check", "now");
  ricci_kernel* deferred = kernel_of("c[a[i]] += 1", "check", "deferred");
  ricci_array* c = on_device((float[]){0, 0}, RICCI_FLOAT32, 2);
  ricci_array* a = on_device((int32_t[]){1, 1, 2}, RICCI_INT32, 3);
  ricci_argument arguments[] = {{"c", *ricci_array_view(c)}, {"a", *ricci_array_view(a)}};
  EXPECT(fails(RICCI_INDEX_ERROR, "at i = 2", ricci_kernel_run(now, arguments, 2, NULL, NULL, 0)));
  EXPECT(works(ricci_kernel_run(deferred, arguments, 2, NULL, NULL, 0)));
  EXPECT(fails(RICCI_INDEX_ERROR, "at i = 2", ricci_synchronize()) && works(ricci_synchronize()));
  arguments[0].view.flags = RICCI_READ_ONLY;
  EXPECT(fails(RICCI_VALUE_ERROR, "read-only", ricci_kernel_run(now, arguments, 2, NULL, NULL, 0)));
  EXPECT(holds(c, NULL, (float[]){0, 2}, 2));
  ricci_array_free(a);
  ricci_kernel_free(now);
  ricci_kernel_free(deferred);
}

static int view_fails(int32_t kind, const char* text, ricci_view view) {
  ricci_kernel* kernel = kernel_of("y[i] = x[i]", NULL, NULL);
  const int as_expected = fails(kind, text, ricci_kernel_run(kernel, &(ricci_argument){"x", view}, 1, NULL, NULL, 0));
  ricci_kernel_free(kernel);
  return as_expected;
}

static void bad_views(void) {
  float x[1];
  const int64_t one = 1;
  EXPECT(view_fails(RICCI_TYPE_ERROR, "element type 0", (ricci_view){x}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "17 axes", (ricci_view){x, RICCI_FLOAT32, 17, &one}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "-1 axes", (ricci_view){x, RICCI_FLOAT32, -1, &one}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "no extents", (ricci_view){x, RICCI_FLOAT32, 1}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "negative", (ricci_view){x, RICCI_FLOAT32, 1, &(int64_t){-1}}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "no memory", (ricci_view){NULL, RICCI_FLOAT32, 1, &one}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "device 7", (ricci_view){x, RICCI_FLOAT32, 1, &one, .device = 7}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "device's memory", (ricci_view){x, RICCI_FLOAT32, 1, &one, NULL, RICCI_CUDA}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "flags", (ricci_view){x, RICCI_FLOAT32, 1, &one, .flags = 4}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "rank 0", (ricci_view){x, RICCI_FLOAT32, 1, &one, .flags = RICCI_SCALAR}));
  EXPECT(view_fails(RICCI_VALUE_ERROR, "data", (ricci_view){NULL, RICCI_FLOAT32, .flags = RICCI_SCALAR}));
}

static void bad_calls(void) {
  ricci_kernel* good = kernel_of("s = 1", "deterministic", "true");
  ricci_kernel* kernel = good;
  ricci_array* array;
  char* text;
  EXPECT(fails(RICCI_VALUE_ERROR, "^", ricci_kernel_create("y[i] = x[i] +", NULL, 0, &kernel)) && kernel == NULL);
  EXPECT(fails(RICCI_VALUE_ERROR, "no option", ricci_kernel_create("s = 1", &(ricci_option){"a", "b"}, 1, &kernel)));
  EXPECT(fails(RICCI_VALUE_ERROR, "or false", ricci_kernel_create("s = 1", &(ricci_option){"tf32", "1"}, 1, &kernel)));
  ricci_error* const nulls[] = {ricci_kernel_create(NULL, NULL, 0, &kernel),
                                ricci_kernel_create("s = 1", NULL, 0, NULL),
                                ricci_kernel_create("s = 1", NULL, 1, &kernel),
                                ricci_kernel_create("s = 1", &(ricci_option){NULL, ""}, 1, &kernel),
                                ricci_kernel_create("s = 1", &(ricci_option){"cpp", NULL}, 1, &kernel),
                                ricci_kernel_run(NULL, NULL, 0, NULL, NULL, 0),
                                ricci_kernel_run(good, NULL, 1, NULL, NULL, 0),
                                ricci_kernel_run(good, &(ricci_argument){NULL}, 1, NULL, NULL, 0),
                                ricci_kernel_run(good, NULL, 0, NULL, NULL, 1),
                                ricci_kernel_explain(NULL, NULL, 0, &text),
                                ricci_kernel_explain(good, NULL, 0, NULL),
                                ricci_copy(NULL, RICCI_CPU, 0, NULL, &array)};
  for (size_t k = 0; k < sizeof nulls / sizeof nulls[0]; ++k) EXPECT(fails(RICCI_VALUE_ERROR, "is null", nulls[k]));
  EXPECT(ricci_kernel_result_count(NULL) == 0 && ricci_array_view(NULL) == NULL);

  const ricci_view number = {&(float){1}, RICCI_FLOAT32};
  EXPECT(fails(RICCI_VALUE_ERROR, "no device cuda:99", ricci_copy(&number, RICCI_CUDA, 99, NULL, &array)) && !array);
  ricci_kernel* huge = kernel_of("y[i] = 0 for i in range(2 ** 46)", NULL, NULL);
  EXPECT(fails(RICCI_ENVIRONMENT_ERROR, "", ricci_kernel_run(huge, NULL, 0, NULL, &array, 1)) && !array);
  ricci_kernel_free(huge);
  ricci_kernel_free(good);
  ricci_kernel_free(NULL);
  ricci_array_free(NULL);
  ricci_text_free(NULL);
}

static int has(const ricci_error* error, const char* name, const char* value) {
  return ricci_error_field(error, name) != NULL && strcmp(ricci_error_field(error, name), value) == 0;
}

static void an_error_that_counts_from_one(void) {
  ricci_kernel* gather = kernel_of("s = 0\ny[i] = x[a[i]]", "origin", "1");
  ricci_array* x = on_device((float[]){10, 20}, RICCI_FLOAT32, 2);
  ricci_array* good = on_device((int32_t[]){2, 1}, RICCI_INT32, 2);
  ricci_array* bad = on_device((uint64_t[]){2, UINT64_MAX}, RICCI_UINT64, 2);
  ricci_argument arguments[] = {{"x", *ricci_array_view(x)}, {"a", *ricci_array_view(good)}};
  ricci_array* y;
  EXPECT(works(ricci_kernel_run(gather, arguments, 2, NULL, &y, 1)) && holds(y, NULL, (float[]){20, 10}, 2));
  arguments[1].view = *ricci_array_view(bad);
  ricci_error* error = ricci_kernel_run(gather, arguments, 2, NULL, NULL, 0);
  EXPECT(has(error, "array", "x") && has(error, "axis", "0") && has(error, "extent", "2") && has(error, "line", "2"));
  EXPECT(has(error, "subscript", "18446744073709551615") && has(error, "position", "i = 2"));
  EXPECT(has(error, "headline", "a subscript of x is out of bounds at i = 2"));
  EXPECT(!ricci_error_field(error, "code") && !ricci_error_field(error, NULL) && !ricci_error_field(NULL, "line"));
  ricci_error_free(error);
  ricci_kernel_free(gather);
  EXPECT(fails(RICCI_VALUE_ERROR, "0 or 1", ricci_kernel_create("s = 1", &(ricci_option){"origin", "2"}, 1, &gather)));
  ricci_array_free(x);
  ricci_array_free(good);
  ricci_array_free(bad);
}

static void names_and_results_before_a_run(void) {
  ricci_kernel* kernel =
      kernel_of("def f(v) = v * w[0]\nc[i] += f(x[i]); Y[i,j] = x[i] > j for j in range(n); return Y, c", NULL, NULL);
  const ricci_name expected[] = {{"Y", RICCI_ARRAY | RICCI_WRITTEN | RICCI_RETURNED},
                                 {"c", RICCI_ARRAY | RICCI_WRITTEN | RICCI_RETURNED},
                                 {"i", 0},
                                 {"j", 0},
                                 {"n", 0},
                                 {"w", RICCI_ARRAY},
                                 {"x", RICCI_ARRAY}};
  const ricci_name* names = ricci_kernel_names(kernel);
  for (int k = 0; k < 7; ++k)
    EXPECT(strcmp(names[k].name, expected[k].name) == 0 && names[k].flags == expected[k].flags);
  EXPECT(names[7].name == NULL && ricci_kernel_names(NULL) == NULL);

  ricci_array* x = on_device((float[]){1, 2, 3}, RICCI_FLOAT32, 3);
  ricci_array* c = on_device((float[]){0, 0, 0}, RICCI_FLOAT32, 3);
  int64_t n = 0;
  const ricci_argument arguments[] = {{"x", *ricci_array_view(x)},
                                      {"w", *ricci_array_view(x)},
                                      {"c", *ricci_array_view(c)},
                                      {"n", {.data = &n, .type = RICCI_INT64, .flags = RICCI_SCALAR}}};
  ricci_result results[2];
  for (int k = 0; k < 4; ++k) {
    n = 5 + k % 2;
    EXPECT(works(ricci_kernel_results(kernel, arguments, 4, results, 2)));
    EXPECT(results[0].type == RICCI_BOOL && results[0].rank == 2 && results[0].extents[0] == 3 &&
           results[0].extents[1] == n);
    EXPECT(results[0].argument == -1 && results[1].argument == 2 && results[1].type == RICCI_FLOAT32);
  }
  EXPECT(holds(c, NULL, (float[]){0, 0, 0}, 3));
  EXPECT(fails(RICCI_TYPE_ERROR, "room for 1", ricci_kernel_results(kernel, arguments, 4, results, 1)));
  EXPECT(fails(RICCI_TYPE_ERROR, "w", ricci_kernel_results(kernel, arguments, 1, results, 2)) && results[0].type == 0);
  ricci_kernel_free(kernel);

  kernel = kernel_of("y[k] = filter[j](x[j] if x[j] > 1)[k]", NULL, NULL);
  EXPECT(works(ricci_kernel_results(kernel, arguments, 1, results, 1)) && results[0].extents[0] == -1);
  ricci_kernel_free(kernel);

  for (int is_strict = 0; is_strict < 2; ++is_strict) {
    kernel = kernel_of("y[i] = x[i] ?? 0", "strict", is_strict ? "true" : "false");
    ricci_error* error = ricci_kernel_results(kernel, arguments, 1, results, 1);
    EXPECT(is_strict ? fails(RICCI_VALUE_ERROR, "does nothing", error) : works(error) && results[0].extents[0] == 3);
    ricci_kernel_free(kernel);
  }
  ricci_array_free(x);
}

static void a_traced_function_and_its_gradient(void) {
  /* h(v) = v * v, for v > 0. */
  ricci_step steps[] = {{.number_type = RICCI_INT32, .number = &(int32_t){0}},
                        {"less", 2, {1, 0}},
                        {"multiply", 2, {0, 0}},
                        {"require", 2, {2, 3}, 42}};
  const ricci_function h = {"h", steps, 4, 1, 4};
  ricci_kernel *kernel, *backward;
  EXPECT(works(ricci_kernel_create_with_functions("y[i] = h(x[i])", NULL, 0, &h, 1, &kernel)));
  ricci_array* x = on_device((float[]){1, 3}, RICCI_FLOAT32, 2);
  ricci_array* bad = on_device((float[]){1, -3}, RICCI_FLOAT32, 2);
  const ricci_argument arguments[] = {{"x", *ricci_array_view(x)}, {"grad y", *ricci_array_view(bad)}};
  ricci_array* result;
  EXPECT(works(ricci_kernel_run(kernel, arguments, 1, NULL, &result, 1)) && holds(result, NULL, (float[]){1, 9}, 2));

  ricci_error* error = ricci_kernel_run(
      kernel, (ricci_argument[]){{"x", *ricci_array_view(bad)}, {"y", *ricci_array_view(x)}}, 2, NULL, NULL, 0);
  EXPECT(has(error, "code", "42") && has(error, "position", "i = 1") && fails(RICCI_VALUE_ERROR, "requirement", error));

  const char* const wanted[] = {"x"};
  EXPECT(fails(RICCI_VALUE_ERROR, "no transform 0", ricci_kernel_transform(kernel, 0, wanted, 1, &backward)) &&
         !backward);
  EXPECT(fails(RICCI_TYPE_ERROR, "at least one", ricci_kernel_transform(kernel, RICCI_GRADIENT, NULL, 0, &backward)));
  EXPECT(works(ricci_kernel_transform(kernel, RICCI_GRADIENT, wanted, 1, &backward)));
  ricci_kernel_free(kernel);
  ricci_result shape;
  EXPECT(works(ricci_kernel_results(backward, arguments, 2, &shape, 1)) && shape.rank == 1 && shape.extents[0] == 2);
  EXPECT(works(ricci_kernel_run(backward, arguments, 2, NULL, &result, 1)) &&
         holds(result, NULL, (float[]){2, -18}, 2));
  ricci_kernel_free(backward);
  ricci_array_free(x);
  ricci_array_free(bad);

  const struct {
    ricci_step step;
    const char* text;
  } wrong[] = {{{"less", 2, {0, 2}}, "earlier step"},
               {{"less", 2, {-1, 0}}, "earlier step"},
               {{"less", 1, {0}}, "takes 2"},
               {{"popcount", 1, {0}}, "unknown operation"},
               {{NULL}, "needs a number"}};
  for (int k = 0; k < 5; ++k) {
    steps[1] = wrong[k].step;
    EXPECT(
        fails(RICCI_VALUE_ERROR, wrong[k].text, ricci_kernel_create_with_functions("s = 1", NULL, 0, &h, 1, &kernel)));
  }
  EXPECT(
      fails(RICCI_VALUE_ERROR, "the result of h",
            ricci_kernel_create_with_functions("s = 1", NULL, 0, &(ricci_function){"h", NULL, 0, 1, 1}, 1, &kernel)));
}

int main(int count, char** words) {
  EXPECT(count == 2 && ricci_cuda_device_count() > 0);
  device = strcmp(words[1], "gpu") == 0 ? RICCI_CUDA : RICCI_CPU;
  a_column_major_layer_on_a_stream();
  several_results();
  a_length_from_data();
  bins_in_place();
  an_error_that_counts_from_one();
  names_and_results_before_a_run();
  a_traced_function_and_its_gradient();
  bad_views();
  bad_calls();
  printf("ricci %s\n", ricci_version());
  return 0;
}

/* A convolution through the C interface, with no Python, checked against the plain sum.
 * With an argument, it also loads that library of operators and calls one. */
#ifdef WITH_DLPACK
#include <dlpack/dlpack.h>
#endif
#include <math.h>
#include <opsmith.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                               \
  if (!(condition)) {                                                                  \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, opsmith_last_error()); \
    exit(1);                                                                           \
  }

enum { CHANNELS = 16, FILTERS = 24, SIDE = 31, KERNEL = 3, STRIDE = 2, OUT = 16 };

static float image[CHANNELS][SIDE][SIDE], weight[FILTERS][CHANNELS][KERNEL][KERNEL], bias[FILTERS];

static OpsmithTensor random_tensor(void* memory, size_t bytes, int64_t* shape, int32_t ndim) {
  OpsmithTensor tensor = {memory, {1, 0}, ndim, {2, 32, 1}, shape, NULL, 0};
  for (size_t i = 0; i < bytes / sizeof(float); ++i) {
    ((float*)memory)[i] = (float)(rand() % 2001 - 1000) / 1000;
  }
  return tensor;
}

static double plain_sum(int filter, int row, int column) {
  double sum = bias[filter];
  for (int at = 0; at < CHANNELS * KERNEL * KERNEL; ++at) {
    const int channel = at / (KERNEL * KERNEL), i = at / KERNEL % KERNEL, j = at % KERNEL;
    const int y = row * STRIDE + i - 1, x = column * STRIDE + j - 1;
    if (y < 0 || y >= SIDE || x < 0 || x >= SIDE) continue;
    sum += (double)image[channel][y][x] * weight[filter][channel][i][j];
  }
  return sum;
}

static void convolve(void) {
  int64_t image_shape[] = {1, CHANNELS, SIDE, SIDE}, bias_shape[] = {FILTERS};
  int64_t weight_shape[] = {FILTERS, CHANNELS, KERNEL, KERNEL};
  const int64_t stride[] = {STRIDE, STRIDE}, wanted[] = {1, FILTERS, OUT, OUT};
  const OpsmithTensor x = random_tensor(image, sizeof image, image_shape, 4);
  const OpsmithTensor w = random_tensor(weight, sizeof weight, weight_shape, 4);
  const OpsmithTensor b = random_tensor(bias, sizeof bias, bias_shape, 1);
  /* data, weight, bias, no_bias, kernel, stride, dilate, pad, num_filter, num_group */
  const OpsmithValue arguments[] = {opsmith_tensor(&x), opsmith_tensor(&w), opsmith_tensor(&b),
                                    opsmith_none(),     opsmith_none(),     opsmith_ints(stride, 2),
                                    opsmith_none(),     opsmith_int(1),     opsmith_none(),
                                    opsmith_int(1)};
  const OpsmithFunction* convolution = opsmith_get_function("npx.convolution");
  OpsmithResult result;
  CHECK(convolution && !strcmp(opsmith_parameter_name(convolution, 9), "num_group"));
  CHECK(opsmith_call(convolution, arguments, 10, &result) == OPSMITH_OK && result.count == 1);

  const OpsmithTensor* y = &result.tensors[0]->dl_tensor;
  CHECK(y->ndim == 4 && !memcmp(y->shape, wanted, sizeof wanted) && y->strides[2] == OUT);
  for (int at = 0; at < FILTERS * OUT * OUT; ++at) {
    const double want = plain_sum(at / (OUT * OUT), at / OUT % OUT, at % OUT);
    CHECK(fabs(((const float*)y->data)[at] - want) < 1e-4);
  }
  opsmith_release(&result);

  image_shape[1] = 3;
  CHECK(opsmith_call(convolution, arguments, 10, &result) == OPSMITH_VALUE_ERROR);
  CHECK(result.count == 0 && !result.tensors[0]);
  puts(opsmith_last_error());
}

static int add(void* context, OpsmithCall* call, const OpsmithValue* arguments) {
  const int64_t term = arguments[0].as.integer;
  if (term == 13) return OPSMITH_INDEX_ERROR;
  if (term < 0) return opsmith_fail(OPSMITH_VALUE_ERROR, "term is negative");
  return opsmith_return(call, opsmith_int(*(int64_t*)context += term));
}

static void register_a_function(void) {
  static int64_t total = 40;
  const OpsmithParameter term = {"term", OPSMITH_INT}, unknown = {"term", 99};
  const OpsmithDefinition good = {"c.add", &term, 1, add, &total, NULL};
  const OpsmithDefinition bad = {"c.bad", &unknown, 1, add, &total, &good};
  CHECK(opsmith_register(&bad) == OPSMITH_VALUE_ERROR && !opsmith_get_function("c.add"));
  CHECK(opsmith_register(&good) == OPSMITH_OK);

  const OpsmithFunction* function = opsmith_get_function("c.add");
  const OpsmithValue two = opsmith_int(2), minus = opsmith_int(-1), unlucky = opsmith_int(13);
  OpsmithResult result;
  CHECK(opsmith_call(function, &two, 1, &result) == OPSMITH_OK && result.value.as.integer == 42);
  CHECK(opsmith_call(function, &minus, 1, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(!strcmp(opsmith_last_error(), "add: term is negative"));
  CHECK(opsmith_call(function, &unlucky, 1, NULL) == OPSMITH_INDEX_ERROR);
  CHECK(!strcmp(opsmith_last_error(), "add: failed with status 3"));
}

static void pass_nulls(void) {
  const OpsmithFunction* relu = opsmith_get_function("npx.relu");
  const OpsmithValue nulls[] = {opsmith_tensor(NULL), opsmith_text(NULL), opsmith_ints(NULL, 1)};
  for (int i = 0; i < 3; ++i) CHECK(opsmith_call(relu, nulls + i, 1, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(opsmith_call(relu, NULL, 1, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(opsmith_call(NULL, NULL, 0, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(!opsmith_get_function(NULL) && !opsmith_function_name(NULL));
  CHECK(!opsmith_parameter_name(relu, 2) && !opsmith_parameter_name(relu, -1));
  CHECK(opsmith_load_library(NULL) && opsmith_return(NULL, opsmith_none()));
  opsmith_release(NULL);
}

static OpsmithValue ask(const char* name) {
  OpsmithResult result;
  CHECK(opsmith_call(opsmith_get_function(name), NULL, 0, &result) == OPSMITH_OK);
  return result.value;
}

int main(int count, char** words) {
  convolve();
  register_a_function();
  pass_nulls();
  int listed = 0;
  for (const OpsmithFunction* each = NULL; (each = opsmith_next_function(each));) {
    listed += opsmith_get_function(opsmith_function_name(each)) == each;
  }
  CHECK(listed > 40);
  if (count > 1) {
    CHECK(opsmith_load_library(words[1]) == OPSMITH_OK && ask("test.answer").as.integer == 42);
  }
  printf("%d threads, ", (int)ask("runtime.get_num_threads").as.integer);
  puts(ask("runtime.get_isa").as.text);
  return 0;
}

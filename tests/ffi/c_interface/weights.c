/* Prepared weights through the C interface, with no Python. Its arguments are formats to try. */
#include <math.h>
#include <opsmith.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                               \
  if (!(condition)) {                                                                  \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, opsmith_last_error()); \
    exit(1);                                                                           \
  }

enum { ROWS = 5, WORDS = 300, WIDTH = 96, THREADS = 4 };

/* Every format holds these values to within a part in a thousand. */
static float table[WORDS][WIDTH], x[ROWS][WIDTH];

static void fill(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = (float)(rand() % 2);
}

static OpsmithTensor floats(void* memory, int64_t* shape, int32_t ndim) {
  const OpsmithTensor tensor = {memory, {1, 0}, ndim, {2, 32, 1}, shape, NULL, 0};
  return tensor;
}

static int call(const char* name, const OpsmithValue* arguments, int32_t count,
                OpsmithResult* result) {
  return opsmith_call(opsmith_get_function(name), arguments, count, result);
}

/* The caller owns a reference. */
static OpsmithHandle* prepare(const OpsmithTensor* weight, OpsmithValue format) {
  const OpsmithValue arguments[] = {opsmith_tensor(weight), format};
  OpsmithResult result;
  CHECK(call("npx.prepare", arguments, 2, &result) == OPSMITH_OK);
  CHECK(result.count == 0 && result.value.type == OPSMITH_HANDLE);
  OpsmithHandle* const handle = result.value.as.handle;
  opsmith_retain_handle(handle);
  opsmith_release(&result);
  return handle;
}

static double value_at(const OpsmithResult* result, int at) {
  const OpsmithTensor* y = &result->tensors[0]->dl_tensor;
  return y->dtype.bits == 64 ? ((double*)y->data)[at] : ((float*)y->data)[at];
}

/* Each of these layers, with a kernel of one cell, is the same product. */
static void check_product(OpsmithResult* result) {
  for (int at = 0; at < ROWS * WORDS; ++at) {
    double sum = 0;
    for (int i = 0; i < WIDTH; ++i) sum += x[at / WORDS][i] * table[at % WORDS][i];
    CHECK(fabs(value_at(result, at) - sum) <= 2e-3 * sum);
  }
  opsmith_release(result);
}

static void* look_up_and_multiply(void* weight) {
  int64_t words[] = {WORDS - 1, 7}, count[] = {2}, shape[] = {ROWS, WIDTH};
  const OpsmithTensor indices = {words, {1, 0}, 1, {0, 64, 1}, count, NULL, 0};
  const OpsmithTensor data = floats(x, shape, 2);
  /* data, weight, input_dim, output_dim, mode */
  const OpsmithValue lookup[] = {opsmith_tensor(&indices), opsmith_handle(weight), opsmith_none(),
                                 opsmith_none(), opsmith_text("raise")};
  /* x, weight, bias, no_bias, num_hidden, flatten */
  const OpsmithValue dense[] = {opsmith_tensor(&data), opsmith_handle(weight), opsmith_none(),
                                opsmith_none(),        opsmith_none(),         opsmith_bool(1)};
  OpsmithResult result;
  for (int round = 0; round < 2; ++round) {
    CHECK(call("npx.embedding", lookup, 5, &result) == OPSMITH_OK);
    for (int at = 0; at < 2 * WIDTH; ++at) {
      CHECK(fabs(value_at(&result, at) - table[words[at / WIDTH]][at % WIDTH]) < 1e-3);
    }
    opsmith_release(&result);
    CHECK(call("npx.fully_connected", dense, 6, &result) == OPSMITH_OK);
    check_product(&result);
  }
  return NULL;
}

static void share_among_threads(const char* format) {
  int64_t shape[] = {WORDS, WIDTH};
  const OpsmithTensor values = floats(table, shape, 2);
  OpsmithHandle* const weight = prepare(&values, opsmith_text(format));
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; ++i) {
    CHECK(pthread_create(&threads[i], NULL, look_up_and_multiply, weight) == 0);
  }
  for (int i = 0; i < THREADS; ++i) pthread_join(threads[i], NULL);
  opsmith_release_handle(weight);
}

/* `groups_at` is the position of num_group. */
static void convolve(const char* layer, const OpsmithTensor* filters, int32_t groups_at) {
  int64_t shape[] = {ROWS, WIDTH, 1};
  const OpsmithTensor data = floats(x, shape, 3);
  OpsmithHandle* const weight = prepare(filters, opsmith_none());
  OpsmithValue arguments[OPSMITH_MAX_PARAMETERS] = {opsmith_tensor(&data), opsmith_handle(weight)};
  for (int i = 2; i < groups_at; ++i) arguments[i] = opsmith_none();
  arguments[groups_at] = opsmith_int(1);
  OpsmithResult result;
  CHECK(call(layer, arguments, groups_at + 1, &result) == OPSMITH_OK);
  opsmith_release_handle(weight);
  check_product(&result);
}

static void be_refused(void) {
  int64_t shape[] = {WORDS, WIDTH};
  const OpsmithTensor values = floats(table, shape, 2);
  OpsmithHandle* const weight = prepare(&values, opsmith_none());
  /* The name is not what makes a handle a weight. */
  OpsmithHandle* const other = opsmith_make_handle("opsmith.Weight", table, NULL);
  const OpsmithValue relu[] = {opsmith_handle(weight)};
  CHECK(call("npx.relu", relu, 1, NULL) == OPSMITH_TYPE_ERROR);
  CHECK(strstr(opsmith_last_error(), "relu: data must be an array, got a prepared Weight"));
  const OpsmithValue lookup[] = {opsmith_tensor(&values), opsmith_handle(other), opsmith_none(),
                                 opsmith_none(), opsmith_text("clip")};
  CHECK(call("npx.embedding", lookup, 5, NULL) == OPSMITH_TYPE_ERROR);
  const OpsmithValue bad[] = {opsmith_tensor(&values), opsmith_text("int3"),
                              opsmith_tensor(&values)};
  CHECK(call("npx.prepare", bad, 2, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(call("npx.prepare", bad, 3, NULL) == OPSMITH_TYPE_ERROR);
  CHECK(call("npx.prepare", bad, 1, NULL) == OPSMITH_OK);
  opsmith_release_handle(weight);
  opsmith_release_handle(other);
}

int main(int count, char** formats) {
  fill((float*)table, WORDS * WIDTH);
  fill((float*)x, ROWS * WIDTH);
  for (int i = 1; i < count; ++i) share_among_threads(formats[i]);

  int64_t shape[] = {WORDS, WIDTH, 1}, turned[] = {WIDTH, WORDS, 1}, strides[] = {1, WIDTH, 1};
  OpsmithTensor filters = floats(table, shape, 3);
  convolve("npx.convolution", &filters, 9);
  filters.shape = turned;
  filters.strides = strides;
  convolve("npx.deconvolution", &filters, 11);
  be_refused();
}

/* A user's program. It keeps to the first release's header, so it compiles against every one. */
#include <opsmith.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                               \
  if (!(condition)) {                                                                  \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, opsmith_last_error()); \
    exit(1);                                                                           \
  }

static const OpsmithDType kFloat32 = {2, 32, 1};

static OpsmithTensor tensor(float* data, int64_t* shape, int32_t ndim) {
  const OpsmithTensor made = {data, {1, 0}, ndim, kFloat32, shape, NULL, 0};
  return made;
}

static int holds(const OpsmithResult* result, const float* want, int64_t length) {
  const OpsmithTensor* got = &result->tensors[0]->dl_tensor;
  return result->count == 1 && got->shape[got->ndim - 1] == length && got->dtype.bits == 32 &&
         !memcmp(got->data, want, (size_t)length * sizeof(float));
}

static void call_operators(void) {
  float signal[] = {1, -2, 3, -4, 5}, taps[] = {1, 10}, kept[5];
  int64_t signal_shape[] = {1, 1, 5}, taps_shape[] = {1, 1, 2};
  const int64_t stride[] = {2};
  const OpsmithTensor x = tensor(signal, signal_shape, 3), w = tensor(taps, taps_shape, 3);
  const OpsmithValue none = opsmith_none();
  /* data, weight, bias, no_bias, kernel, stride, dilate, pad, num_filter, num_group */
  const OpsmithValue layer[] = {opsmith_tensor(&x),
                                opsmith_tensor(&w),
                                none,
                                none,
                                none,
                                opsmith_ints(stride, 1),
                                none,
                                opsmith_int(1),
                                none,
                                opsmith_int(1)};
  const OpsmithFunction* convolution = opsmith_get_function("npx.convolution");
  OpsmithResult result;
  CHECK(opsmith_call(convolution, layer, 10, &result) == OPSMITH_OK);
  CHECK(holds(&result, (float[]){10, 28, 46}, 3));
  opsmith_release(&result);
  CHECK(opsmith_call(convolution, layer, 1, &result) == OPSMITH_TYPE_ERROR && result.count == 0);

  const OpsmithTensor out = tensor(kept, signal_shape, 3);
  const OpsmithValue relu[] = {opsmith_tensor(&x), opsmith_text("relu"), opsmith_tensor(&out)};
  CHECK(opsmith_call(opsmith_get_function("npx.activation"), relu, 3, &result) == OPSMITH_OK);
  CHECK(!result.tensors[0] && !memcmp(kept, (float[]){1, 0, 3, 0, 5}, sizeof kept));

  const OpsmithValue softmax[] = {opsmith_tensor(&x), opsmith_int(3), none, none, opsmith_bool(0)};
  CHECK(opsmith_call(opsmith_get_function("npx.softmax"), softmax, 5, NULL) == OPSMITH_AXIS_ERROR);
}

static int fill(void* data, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) ((float*)data)[i] = (float)i;
  return OPSMITH_OK;
}

static int count_up(void* context, OpsmithCall* call, const OpsmithValue* arguments) {
  const int64_t length = arguments[0].as.integer;
  void* data;
  if (length < 0) return opsmith_fail(OPSMITH_VALUE_ERROR, context);
  if (arguments[1].type != OPSMITH_NONE) return opsmith_return(call, arguments[1]);
  const int status = opsmith_allocate(call, &length, 1, kFloat32, &data);
  return status ? status : opsmith_parallel_for(call, length, 1, fill, data);
}

static void register_a_function(void) {
  static char complaint[] = "length is negative";
  const OpsmithParameter parameters[] = {{"length", OPSMITH_INT},
                                         {"instead", OPSMITH_FLOAT + OPSMITH_OPTIONAL}};
  const OpsmithDefinition definition = {"old.count_up", parameters, 2, count_up, complaint, NULL};
  CHECK(opsmith_register(&definition) == OPSMITH_OK);

  const OpsmithFunction* function = opsmith_next_function(NULL);
  while (function && strcmp(opsmith_function_name(function), "old.count_up")) {
    function = opsmith_next_function(function);
  }
  CHECK(function && !strcmp(opsmith_parameter_name(function, 1), "instead"));
  const OpsmithValue arguments[] = {opsmith_int(3), opsmith_float(0.5)}, minus = opsmith_int(-1);
  OpsmithResult result;
  CHECK(opsmith_call(function, arguments, 1, &result) == OPSMITH_OK);
  CHECK(holds(&result, (float[]){0, 1, 2}, 3));
  opsmith_release(&result);
  CHECK(opsmith_call(function, arguments, 2, &result) == OPSMITH_OK && result.value.as.real == 0.5);
  CHECK(opsmith_call(function, &minus, 1, NULL) == OPSMITH_VALUE_ERROR);
  CHECK(strstr(opsmith_last_error(), complaint));
}

int main(int count, char** words) {
  call_operators();
  register_a_function();
  CHECK(count == 2 && opsmith_load_library(words[1]) == OPSMITH_OK);
  CHECK(opsmith_get_function("old.scale"));
  return 0;
}

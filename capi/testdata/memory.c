/* A client of libweir, with the host's memory. */
#include <pthread.h>

#include "check.h"
#include "weir.h"

static weir_stats stats_of(weir_stack stack) {
  weir_stats s;
  OK(weir_stack_stats(stack, &s));
  return s;
}

static void stacks(void) {
  weir_stack stack;
  void *p, *q;
  size_t released;
  GIVES(WEIR_INVALID, weir_stack_create(&stack, "host", "pond"));
  CHECK(stack == NULL && strstr(weir_last_error(), "pond"));
  OK(weir_stack_create(&stack, "host", "limit(max=1MiB) > pool"));
  OK(weir_stack_allocate(stack, &p, 1000, NULL));
  memset(p, 1, 1000);
  CHECK((uintptr_t)p % 256 == 0 && stats_of(stack).live_blocks == 1 && stats_of(stack).live_bytes == 1000);
  GIVES(WEIR_OUT_OF_MEMORY, weir_stack_allocate(stack, &q, 1 << 20, NULL));
  GIVES(WEIR_INVALID, weir_stack_allocate(stack, &q, -1, NULL));
  GIVES(WEIR_INVALID, weir_stack_allocate(stack, NULL, 1, NULL));
  GIVES(WEIR_INVALID, weir_stack_free(stack, (char *)p + 256, NULL));
  GIVES(WEIR_IN_USE, weir_stack_destroy(stack));
  OK(weir_stack_free(stack, p, NULL));
  GIVES(WEIR_INVALID, weir_stack_free(stack, p, NULL));
  OK(weir_stack_allocate(stack, &q, 0, NULL));
  OK(weir_stack_free(stack, q, NULL));

  q = weir_cupy_malloc(stack, 100, 0);
  CHECK(q == p && stats_of(stack).live_bytes == 100);
  weir_cupy_free(stack, q, 0);
  size_t reserved = stats_of(stack).reserved_bytes;
  OK(weir_stack_trim(stack, 0, &released));
  CHECK(released == reserved && reserved > 0 && stats_of(stack).reserved_bytes == 0);
  OK(weir_stack_destroy(stack));
  GIVES(WEIR_INVALID, weir_stack_destroy(stack));
}

static void *churn(void *mark) {
  for (int k = 1; k < 2000; k++) {
    char *p = weir_malloc(k, 0, NULL);
    memset(p, (int)(intptr_t)mark, k);
    if (p[0] != (char)(intptr_t)mark || p[k - 1] != p[0]) abort();
    weir_free(p, k, 0, NULL);
  }
  return NULL;
}

/* The test sets $WEIR_MEMORY to a limit of 1 MiB. */
static void default_stack(void) {
  weir_stack stack;
  pthread_t ids[4];
  CHECK(weir_malloc(2 << 20, 0, NULL) == NULL && strstr(weir_last_error(), "limit"));
  for (intptr_t k = 0; k < 4; k++) pthread_create(&ids[k], NULL, churn, (void *)k);
  for (int k = 0; k < 4; k++) pthread_join(ids[k], NULL);
  void *p = weir_cupy_malloc(NULL, 77, 0);
  OK(weir_default_stack(&stack, 0));
  CHECK(stats_of(stack).live_bytes == 77);
  weir_free(p, 77, 0, NULL);
  CHECK(stats_of(stack).live_bytes == 0);
  GIVES(WEIR_INVALID, weir_stack_destroy(stack));
}

/* A buffer goes out as a tensor and comes back as another, which then holds the memory. */
static void buffers(void) {
  weir_stack stack;
  weir_buffer made, back;
  weir_buffer_info a, b;
  struct DLManagedTensorVersioned *tensor;
  OK(weir_stack_create(&stack, "host", "pool"));
  GIVES(WEIR_INVALID, weir_buffer_create(&made, stack, 2, 32, 2, (int64_t[]){INT64_MAX / 2, 5}, NULL));
  GIVES(WEIR_INVALID, weir_buffer_import(&back, stack, NULL, NULL));
  OK(weir_buffer_create(&made, stack, 2, 32, 2, (int64_t[]){3, 5}, NULL));
  OK(weir_buffer_describe(made, &a));
  CHECK(a.bytes == 60 && a.device_type == 1 && a.type_bits == 32 && a.ndim == 2 && a.shape[1] == 5 && a.strides[0] == 5);
  OK(weir_buffer_export(made, &tensor, NULL, NULL));
  OK(weir_buffer_destroy(made, NULL));
  OK(weir_buffer_import(&back, stack, tensor, NULL));
  OK(weir_buffer_describe(back, &b));
  CHECK(!memcmp(&a, &b, sizeof a) && stats_of(stack).live_bytes == 60);
  GIVES(WEIR_IN_USE, weir_stack_destroy(stack));
  OK(weir_buffer_destroy(back, NULL));
  GIVES(WEIR_INVALID, weir_buffer_destroy(back, NULL));
  OK(weir_stack_destroy(stack));
}

static void as_in_the_manual(weir_stream stream) {
  weir_stack stack;
  void *block;
  if (weir_stack_create(&stack, "auto", "pool(max=50%)") || weir_stack_allocate(stack, &block, 1 << 20, stream))
    fprintf(stderr, "%s\n", weir_last_error());
  CHECK(stats_of(stack).live_bytes == 1 << 20);
  OK(weir_stack_free(stack, block, stream));
  OK(weir_stack_destroy(stack));
}

int main(void) {
  as_in_the_manual(NULL);
  stacks();
  default_stack();
  buffers();
  return failures != 0;
}

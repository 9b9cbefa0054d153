/* Weir's stream-ordered memory, for C and for whatever can call C. Weir's docs/c.md has examples.
 *
 * Every function is safe from any thread. A stream is a CUstream or a cudaStream_t, and NULL is the
 * legacy default stream. Where there is no card the memory is the host's, and streams are ignored. */
#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These agree with cuda.h and dlpack.h, and need neither. */
typedef struct CUstream_st *weir_stream;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

typedef struct weir_stack_handle *weir_stack;
typedef struct weir_buffer_handle *weir_buffer;

typedef enum {
  WEIR_OK,
  WEIR_INVALID, /* a bad argument, handle, spec or free; nothing has changed */
  WEIR_OUT_OF_MEMORY,
  WEIR_IN_USE,
  WEIR_NO_DEVICE,
  WEIR_UNSUPPORTED,
  WEIR_DEVICE_LOST,
  WEIR_FAILED
} weir_status;

/* Why this thread's last failing call failed. It is good until the next that does. */
const char *weir_last_error(void);

/* Stacks */

typedef struct {
  size_t live_blocks, live_bytes;
  size_t reserved_bytes, peak_reserved_bytes; /* taken from the device, live or not */
  size_t largest_free;                        /* the largest request that takes no more */
} weir_stats;

/* device is "cuda:N", "host", or NULL for the first card or else the host. spec is such as
 * "pool(max=50%) > device", or NULL for $WEIR_MEMORY or else a pool. */
weir_status weir_stack_create(weir_stack *stack, const char *device, const char *spec);
/* Returns WEIR_IN_USE while a block, a buffer or an exported tensor is live. */
weir_status weir_stack_destroy(weir_stack stack);
/* The block is aligned to 256 bytes, and work on the stream may use it at once. Zero bytes gives NULL. */
weir_status weir_stack_allocate(weir_stack stack, void **block, size_t size, weir_stream stream);
/* Nothing after this point in the stream may use the block. Freeing NULL succeeds. */
weir_status weir_stack_free(weir_stack stack, void *block, weir_stream stream);
weir_status weir_stack_stats(weir_stack stack, weir_stats *stats);
/* Gives idle memory back until at most keep bytes are reserved. released may be NULL. */
weir_status weir_stack_trim(weir_stack stack, size_t keep, size_t *released);

/* Allocators for other libraries. Each card has a default stack, which is built from $WEIR_MEMORY
 * when it is first used, and is never destroyed. An allocation that fails returns NULL. */

weir_status weir_default_stack(weir_stack *stack, int device);
/* For torch.cuda.memory.CUDAPluggableAllocator. */
void *weir_malloc(ssize_t size, int device, weir_stream stream);
void weir_free(void *block, ssize_t size, int device, weir_stream stream);
/* For cupy.cuda.CFunctionAllocator. stack is a weir_stack, or NULL for the default.
 * CuPy names no stream, so these work on the legacy default stream. */
void *weir_cupy_malloc(void *stack, size_t size, int device);
void weir_cupy_free(void *stack, void *block, int device);

/* Buffers: arrays that DLPack passes between libraries, with no copy. */

typedef struct {
  void *data;
  size_t bytes;                    /* from the first element to the end of the last */
  int32_t device_type, device_id;  /* as DLDevice */
  uint8_t type_code, type_bits;    /* as DLDataType */
  uint16_t type_lanes;
  int32_t read_only, ndim;
  int64_t shape[64], strides[64];  /* strides count elements */
} weir_buffer_info;

/* Allocates an array in C's order, and does not clear it. */
weir_status weir_buffer_create(weir_buffer *buffer, weir_stack stack, int type_code, int type_bits, int ndim,
                               const int64_t *shape, weir_stream stream);
/* The memory goes after the work so far on the stream, and after every tensor exported from it. */
weir_status weir_buffer_destroy(weir_buffer buffer, weir_stream stream);
weir_status weir_buffer_describe(weir_buffer buffer, weir_buffer_info *info);

/* As a consumer's stream, this says that the consumer orders its work by itself. */
#define WEIR_NO_STREAM ((weir_stream)(intptr_t)-1)

/* Orders the consumer's stream after the work so far on the producer's. The tensor keeps the memory until its
 * deleter is called, and then until the consumer's stream has caught up, so that stream must last till then. */
weir_status weir_buffer_export(weir_buffer buffer, struct DLManagedTensorVersioned **tensor, weir_stream producer,
                               weir_stream consumer);
weir_status weir_buffer_export_legacy(weir_buffer buffer, struct DLManagedTensor **tensor, weir_stream producer,
                                      weir_stream consumer);
/* Takes over a tensor of the stack's device, which its producer has ordered before the stream.
 * Destroying the buffer calls the deleter. After a failure the tensor is still the caller's. */
weir_status weir_buffer_import(weir_buffer *buffer, weir_stack stack, struct DLManagedTensorVersioned *tensor,
                               weir_stream stream);
weir_status weir_buffer_import_legacy(weir_buffer *buffer, weir_stack stack, struct DLManagedTensor *tensor,
                                      weir_stream stream);

#ifdef __cplusplus
}
#endif

#endif

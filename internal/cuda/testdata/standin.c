// A stand-in for libcuda that writes down what each call receives.
//
// The test appends one function for each that Weir calls, with the parameter
// list of NVIDIA's header, so the names in the transcript are the header's:
//
//   static CUresult stand_cuMemAlloc(CUdeviceptr_v2 *dptr, size_t bytesize) {
//     BEGIN("cuMemAlloc"); ECHO(dptr); ECHO(bytesize); THEN_cuMemAlloc; END();
//   }
//
// What a call returns, and what it stores through a parameter, is the reply
// that was set under the function's or the parameter's name, or else zero.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char transcript[1 << 16];
static size_t length;
static struct { char name[64]; uint64_t value; } replies[64];
static int reply_count;
static const char *missing;

void standin_reset(void) { length = reply_count = 0, transcript[0] = 0, missing = NULL; }

const char *standin_transcript(void) { return transcript; }

void standin_reply(const char *name, uint64_t value) {
  snprintf(replies[reply_count].name, sizeof replies[0].name, "%s", name);
  replies[reply_count++].value = value;
}

// standin_lack makes cuGetProcAddress_v2 deny one function.
void standin_lack(const char *name) {
  static char copy[64];
  snprintf(copy, sizeof copy, "%s", name);
  missing = copy;
}

static uint64_t reply(const char *name) {
  for (int i = reply_count - 1; i >= 0; i--)
    if (!strcmp(replies[i].name, name)) return replies[i].value;
  return 0;
}

static void say(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(transcript + length, sizeof transcript - length, format, args);
  length += strlen(transcript + length);
  va_end(args);
}

// Each of these echoes one parameter, given its address and size.
#define ECHOER(fn) static void fn(const char *name, const void *at, size_t size)

static void say_number(uint64_t v) { say(v < 4096 ? "%llu" : "%#llx", (unsigned long long)v); }

ECHOER(number) {
  uint64_t v = 0;
  memcpy(&v, at, size);
  say(" %s=", name), say_number(v);
}

ECHOER(integer) { say(" %s=%d", name, *(const int *)at); }

ECHOER(text) { say(" %s=\"%s\"", name, *(const char *const *)at); }

// An output is exactly as wide as its C type.
#define OUTPUT(fn, type) \
  ECHOER(fn) { \
    **(type *const *)at = reply(name); \
    say(" %s=out", name); \
  }
OUTPUT(out32, uint32_t)
OUTPUT(out64, uint64_t)

// The function's THEN_ macro deals with these.
ECHOER(later) {}

static void say_location(CUmemLocation l) { say("location={type=%d id=%d}", l.type, l.id); }

static int all_zero(const void *at, size_t size) {
  const char *bytes = at;
  return bytes[0] == 0 && !memcmp(bytes, bytes + 1, size - 1);
}

ECHOER(pool_props) {
  const CUmemPoolProps *p = *(const CUmemPoolProps *const *)at;
  say(" %s={allocType=%d handleTypes=%d ", name, p->allocType, p->handleTypes), say_location(p->location);
  say(!p->win32SecurityAttributes && all_zero(p->reserved, sizeof p->reserved) ? "}" : " and stray bytes}");
}

ECHOER(allocation_prop) {
  const CUmemAllocationProp *p = *(const CUmemAllocationProp *const *)at;
  say(" %s={type=%d requestedHandleTypes=%d ", name, p->type, p->requestedHandleTypes), say_location(p->location);
  say(!p->win32HandleMetaData && all_zero(&p->allocFlags, sizeof p->allocFlags) ? "}" : " and stray bytes}");
}

#define SAY_SIDE(p, side) \
  say(#side "={type=%d %#llx pitch=%zu%s} ", p->side##MemoryType, p->side##Device, p->side##Pitch, \
      p->side##XInBytes || p->side##Y || p->side##Host || p->side##Array ? " and stray bytes" : "")

ECHOER(copy_2d) {
  const CUDA_MEMCPY2D *p = *(const CUDA_MEMCPY2D *const *)at;
  say(" %s={", name), SAY_SIDE(p, src), SAY_SIDE(p, dst), say("%zux%zu}", p->WidthInBytes, p->Height);
}

ECHOER(copy_3d) {
  const CUDA_MEMCPY3D *p = *(const CUDA_MEMCPY3D *const *)at;
  say(" %s={", name), SAY_SIDE(p, src), SAY_SIDE(p, dst), say("%zux%zux%zu}", p->WidthInBytes, p->Height, p->Depth);
}

static void launch(void **params);

ECHOER(kernel_node) {
  const CUDA_KERNEL_NODE_PARAMS *p = *(const CUDA_KERNEL_NODE_PARAMS *const *)at;
  say(" %s={%p grid=%u,%u,%u block=%u,%u,%u shared=%u", name, p->func, p->gridDimX, p->gridDimY, p->gridDimZ,
      p->blockDimX, p->blockDimY, p->blockDimZ, p->sharedMemBytes);
  launch(p->kernelParams), say(p->extra || p->kern || p->ctx ? " and stray bytes}" : "}");
}

ECHOER(first_node) {
  const CUgraphNode *p = *(const CUgraphNode *const *)at;
  p ? say(" %s={%p}", name, *p) : say(" %s={}", name);
}

static void say_access(const CUmemAccessDesc *p, size_t count) {
  for (size_t i = 0; i < count; i++) say(" {"), say_location(p[i].location), say(" flags=%d}", p[i].flags);
}

// An IPC handle's bytes count up from 1.
ECHOER(out_handle) {
  for (int i = 0; i < CU_IPC_HANDLE_SIZE; i++) (*(char *const *)at)[i] = i + 1;
  say(" %s=out", name);
}

ECHOER(ipc_handle) {
  size_t right = 0;
  while (right < size && ((const char *)at)[right] == right + 1) right++;
  say(" %s={%zu right bytes}", name, right);
}

#define BEGIN(name) const char *function = name; say("%s", function)
#define END() say("\n"); return reply(function)
#define ECHO(x) _Generic((x), \
    int: integer, const char *: text, const void *: text, \
    int *: out32, float *: out32, CUstreamCaptureStatus *: out32, \
    size_t *: out64, unsigned long long *: out64, CUcontext *: out64, CUstream *: out64, CUevent *: out64, \
    CUmodule *: out64, CUfunction *: out64, CUgraph *: out64, CUgraphExec *: out64, CUmemoryPool *: out64, \
    const CUmemPoolProps *: pool_props, const CUmemAllocationProp *: allocation_prop, \
    const CUDA_MEMCPY2D *: copy_2d, const CUDA_MEMCPY3D *: copy_3d, const CUDA_KERNEL_NODE_PARAMS *: kernel_node, \
    CUgraphNode *: out64, const CUgraphNode *: first_node, const CUmemAccessDesc *: later, CUuuid *: later, \
    CUipcMemHandle *: out_handle, CUipcEventHandle *: out_handle, CUipcMemHandle: ipc_handle, CUipcEventHandle: ipc_handle, \
    char *: later, const char **: later, void *: later, void **: later, \
    CUjit_option *: later, CUstreamCaptureMode *: later, \
    default: number)(#x, &x, sizeof x)

#define THEN_cuGetErrorName *pStr = "STAND_IN_ERROR"
#define THEN_cuDeviceGetName snprintf(name, len, "Stand-in card")
#define THEN_cuDeviceGetPCIBusId snprintf(pciBusId, len, "0000:3B:00.0")
#define THEN_cuDeviceGetUuid for (int i = 0; i < 16; i++) uuid->bytes[i] = 17 * i
#define THEN_cuMemSetAccess say_access(desc, count)
#define THEN_cuMemPoolSetAccess say_access(map, count)
#define THEN_cuPointerGetAttribute pointer_attribute(data, attribute)
#define THEN_cuDeviceGetAttribute *pi = attribute(attrib)
#define THEN_cuMemHostAlloc out64("pp", &pp, 0)
#define THEN_cuMemFreeHost number("p", &p, sizeof p)
#define THEN_cuMemPoolSetAttribute number("*value", value, sizeof(cuuint64_t))
#define THEN_cuMemPoolGetAttribute *(cuuint64_t *)value = pool_attribute(attr)
#define THEN_cuThreadExchangeStreamCaptureMode exchange(mode)
#define THEN_cuModuleLoadDataEx compile(numOptions, options, optionValues)
#define THEN_cuLaunchKernel launch(kernelParams), number("extra", &extra, sizeof extra)

static int attribute(CUdevice_attribute a) {
  switch (a) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 8;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 6;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return 99 << 10;
  case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: return !reply("no prefetching");
  case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return !reply("no mapping");
  case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return !reply("no pools");
  default: return 0;
  }
}

static uint64_t pool_attribute(CUmemPool_attribute a) {
  switch (a) {
  case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return reply("reserved");
  case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return reply("threshold");
  default: return 0;
  }
}

static void pointer_attribute(void *data, CUpointer_attribute a) {
  switch (a) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)data = reply("type"); break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)data = reply("managed"); break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data = reply("ordinal"); break;
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)data = reply("start"); break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)data = reply("size"); break;
  default: break;
  }
}

static void exchange(CUstreamCaptureMode *mode) {
  static _Thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUstreamCaptureMode old = current;
  current = *mode, *mode = old;
  say(" *mode=%d", current);
}

// compile fills the error log to the brim if the call is to fail.
static void compile(unsigned count, const CUjit_option *options, void **values) {
  char *log = NULL;
  size_t size = 0;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i], say(" log");
    else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = (uintptr_t)values[i], say(" logSize=%zu", size);
    else say(" option=%d", options[i]);
  }
  if (reply("cuModuleLoadDataEx") && log && size) snprintf(log, size, "%-*s", (int)size, "line 3; fatal: no such opcode");
}

// launch reads the arguments of a kernel(char, double, int, struct { short[3]; }, void *).
static void launch(void **params) {
  const short *triple = params[3];
  say(" kernelParams=(%d, %g, %d, {%d %d %d}, %p)", *(char *)params[0], *(double *)params[1], *(int *)params[2],
      triple[0], triple[1], triple[2], *(void **)params[4]);
}

static void *find(const char *name);

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus) {
  say("cuGetProcAddress_v2"), ECHO(symbol), ECHO(cudaVersion), ECHO(flags), say("\n");
  *pfn = missing && !strcmp(symbol, missing) ? NULL : find(symbol);
  *symbolStatus = *pfn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return reply("cuGetProcAddress_v2");
}

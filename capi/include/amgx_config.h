/* The modes of AmgX 2.5, for programs that link with Weir's libamgxsh. */
#ifndef WEIR_AMGX_CONFIG_H
#define WEIR_AMGX_CONFIG_H

typedef enum { AMGX_host, AMGX_device, AMGX_memorySpaceNum = 16 } AMGX_MemorySpace;

typedef enum {
  AMGX_double, AMGX_float, AMGX_int, AMGX_doublecomplex, AMGX_complex,
  AMGX_usint, AMGX_uint, AMGX_uint64, AMGX_int64, AMGX_bool,
  AMGX_scalarPrecisionNum = 16
} AMGX_ScalarPrecision;

typedef enum {
  AMGX_vecDouble, AMGX_vecFloat, AMGX_vecInt, AMGX_vecDoubleComplex, AMGX_vecComplex,
  AMGX_vecUSInt, AMGX_vecUInt, AMGX_vecUInt64, AMGX_vecInt64, AMGX_vecBool,
  AMGX_vecPrecisionNum = 16
} AMGX_VecPrecision;

typedef enum {
  AMGX_matDouble, AMGX_matFloat, AMGX_matInt, AMGX_matDoubleComplex, AMGX_matComplex,
  AMGX_matPrecisionNum = 16
} AMGX_MatPrecision;

typedef enum { AMGX_indInt = 2, AMGX_indInt64 = 8, AMGX_indPrecisionNum = 16 } AMGX_IndPrecision;

/* A mode has one hexadecimal digit for each of the four types above. */
typedef enum {
  AMGX_MemorySpaceBase = 0x1, AMGX_MemorySpaceSize = 16,
  AMGX_VecPrecisionBase = 0x10, AMGX_VecPrecisionSize = 16,
  AMGX_MatPrecisionBase = 0x100, AMGX_MatPrecisionSize = 16,
  AMGX_IndPrecisionBase = 0x1000, AMGX_IndPrecisionSize = 16
} AMGX_ModeNums;

/* AMGX_GET_MODE_VAL(AMGX_VecPrecision, AMGX_mode_dFFI) is AMGX_vecFloat. */
#define AMGX_GET_MODE_VAL(type, mode) ((type)((int)(mode) / (int)type##Base % (int)type##Size))

#define AMGX_SET_MODE_VAL(type, mode, value) \
  ((AMGX_Mode)((int)(mode) + (int)type##Base * ((int)(value) - (int)AMGX_GET_MODE_VAL(type, mode))))
#define AMGX_ASSEMBLE_MODE(space, vector, matrix, index) \
  ((int)(space) | (int)(vector) << 4 | (int)(matrix) << 8 | (int)(index) << 12)

/* Host or device, then the vectors' type, the matrix's and the indices':
 * Double, Float, Z for double complex, C for float complex, Int. */
typedef enum {
  AMGX_unset = -1,
  AMGX_mode_hDDI = 0x2000, AMGX_mode_dDDI,
  AMGX_mode_hDFI = 0x2100, AMGX_mode_dDFI,
  AMGX_mode_hFFI = 0x2110, AMGX_mode_dFFI,
  AMGX_mode_hZZI = 0x2330, AMGX_mode_dZZI,
  AMGX_mode_hZCI = 0x2430, AMGX_mode_dZCI,
  AMGX_mode_hCCI = 0x2440, AMGX_mode_dCCI,
  /* Bindings name the next four, but no object can have them. */
  AMGX_mode_hIDI = 0x2020, AMGX_mode_dIDI,
  AMGX_mode_hIFI = 0x2120, AMGX_mode_dIFI,
  AMGX_modeRange = 0x10000
} AMGX_Mode;

#endif

package ptx

// This file holds the decoded form: what the parser builds and the machine runs.

const (
	warpSize = 32
	allLanes = 1<<warpSize - 1
)

// A column is one register of a warp. Bits above the register's width are unspecified, so one loop adds integers of
// any width, and an instruction that depends on the width cuts its operands down itself.
type column [warpSize]uint64

// A slot is the index of a column in a frame. Slot 0 stands for no operand.
type slot int32

// A pred names a predicate register, which is a mask of lanes, or its negation. The zero pred is always true.
type pred struct {
	index int32
	flip  uint32 // all ones to negate
}

// discard takes the predicate results that nobody wants.
var discard = pred{index: 1}

func (p pred) not() pred { return pred{p.index, ^p.flip} }

// A scalar computes one lane of an instruction that is too rare to have a loop of its own.
type scalar func(a, b, c uint64) uint64

type opcode uint8

// The machine tells the groups of opcodes apart by their order.
const (
	// d = f(a, b, c)
	opMove opcode = iota
	opAdd
	opSub
	opMul
	opMad
	opMadWideS // 32-bit a and b, 64-bit c
	opMadWideU
	opAnd
	opOr
	opXor
	opShl
	opShrU  // imm masks a
	opShrS  // imm counts the bits above a's width
	opMin   // imm masks a and b, and c is the sign bit if they have one
	opMax   // likewise
	opPack  // the low imm bits of a, then b
	opSelp  // p ? a : b
	opClock // the block's instruction count
	opAddF64
	opSubF64
	opMulF64
	opDivF64
	opFmaF64
	opAddF32
	opSubF32
	opMulF32
	opDivF32
	opFmaF32
	opF32ToF64
	opF64ToF32
	opScalar

	// out = f(a, b)
	opEqual // imm masks a and b
	opLess  // as opMin
	opEqualF64
	opLessF64
	opLessEqualF64
	opEqualF32
	opLessF32
	opLessEqualF32

	// out = f(p, q)
	opPredAnd
	opPredXor

	// Accesses to a+imm.
	opLoad
	opStore  // of b
	opAtomic // d = old; new = scalar(old, b, c)

	opFence
	opActiveMask
	opCustom // whatever instr.custom does

	// These end a basic block.
	opBranch
	opBranchTable // to targets[a]
	opReturn
	opExit
	opTrap
	opCall
	opBarrier // number a, for b threads or, if b is 0, all

	// These wait for the lanes named by src[3].
	opSyncWarp
	opShuffle
	opVote
	opMatch
	opReduce // of a over the members, by scalar
)

// Values of instr.mode.
const (
	barrierSync = iota
	barrierArrive
	barrierCount
	barrierAll
	barrierAny

	shuffleUp
	shuffleDown
	shuffleXor
	shuffleIndex

	voteAll
	voteAny
	voteUniform
	voteBallot

	matchAny
	matchAll

	oneWay // a strong access that tells the thread nothing, such as an atomic whose result is not used
)

// An instr is one step of a warp. A PTX instruction becomes none, one or a few.
type instr struct {
	op   opcode
	mode uint8
	// loose says that no lane outside the running path holds a live value in d, so all lanes may be written.
	loose bool

	space  space
	size   uint8 // bytes accessed
	align  uint8 // bytes in the whole vector, in its first element; otherwise size
	signed bool  // a load extends the sign
	short  bool  // the address has 32 bits
	rest   bool  // it is a later part of an access that the profile has counted
	// guarded says that a load's value goes to a comparison which another condition can overrule.
	guarded bool
	manner  manner
	origin  uint64 // the 64-bit words of the kernel's parameters, one of which the address comes from; 0 if not known

	guard pred
	d     slot
	src   [4]slot // a, b, c and the member mask
	imm   uint64
	out   pred
	p, q  pred
	line  int32

	scalar  scalar
	custom  func(m *machine, w *warp, f *frame, in *instr, mask uint32)
	targets []int32 // of a branch
	call    *callSite
}

// A callSite lists a call's arguments and results, by their places among the caller's .param variables.
type callSite struct {
	callee        *function // nil if src[0] holds its address
	args, results []Param
}

// fits reports whether fn takes and returns what the call passes and expects.
func (c *callSite) fits(fn *function) bool {
	return sameSizes(c.args, fn.params) && sameSizes(c.results, fn.results)
}

func sameSizes(a, b []Param) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i].Size != b[i].Size {
			return false
		}
	}
	return true
}

// A space is a state space. Its number is also the top 16 bits of the generic addresses that point into it.
type space uint8

const (
	spaceGeneric space = iota // as the top of an address: Memory
	spaceShared
	spaceLocal
	spaceConst
	spaceParam
	spaceGlobal // as the top of an address: the module's variables
	spaceCode
)

// Every variable has a range of addresses to itself, so that running off one never lands in the next.
const (
	spaceShift  = 48
	smallShift  = 19 // shared or constant variable i starts at (i+1)<<smallShift
	globalShift = 32 // global variable i starts at (i+1)<<globalShift
	frameShift  = 20 // the local variables of a call at depth i start at (i+1)<<frameShift
	paramArea   = 1 << (frameShift - 1)
)

func (s space) base() uint64 { return uint64(s) << spaceShift }

// global reports whether an address with that top is in global memory.
func (s space) global() bool { return s == spaceGeneric || s == spaceGlobal }

func (s space) shift() uint {
	if s == spaceGlobal {
		return globalShift
	}
	return smallShift
}

func (s space) String() string {
	return [...]string{"generic", "shared", "local", "const", "param", "global", "code"}[s]
}

// A variable is a named piece of a state space.
type variable struct {
	name  string
	space space
	index int    // among the program's variables of that space
	addr  uint64 // within the space, or within the frame if it is local; generic if it is global
	size  int
	align int
	init  []byte // the start of its contents; the rest is zero
}

// An input is a column that the machine fills and no instruction writes.
type input struct {
	slot  slot
	kind  inputKind
	value uint64 // the constant, the axis or the parameter's offset
	size  uint8  // of a parameter
	sign  bool   // of a parameter
}

type inputKind uint8

const (
	inputNone inputKind = iota // an ordinary register

	// The same in every launch.
	inputConstant
	inputLane
	inputLaneMask // value has a bit for each of: lower lanes, this lane, higher lanes

	// The same throughout a block.
	inputParam
	inputBlockDim
	inputGridDim
	inputBlockIndex
	inputDynamicShared
	inputTotalShared

	inputThreadIndex
	inputWarp
	inputFrame // the local address of the frame
)

// A function is a kernel or a device function.
type function struct {
	name            string
	index           int
	entry           bool
	params, results []Param
	maxThreads      [3]uint32
	needThreads     [3]uint32

	code                    []instr // nil if it is only declared
	columns, preds          int
	fixed, perBlock, perUse []input // by how often they must be filled
	localBytes, argBytes    int     // for each thread: .local and .param variables

	refusal      *SyntaxError // the first thing in it that is not supported; in a linked kernel, or in its callees
	addressTaken bool
	library      bool        // by its line information it is not the user's, as atomicAdd is not when -G keeps it a function
	shared       []*variable // those that it names; in a linked kernel, those of its callees too
	sharedBytes  int         // of a linked kernel
	grain        int         // of a linked kernel: its narrowest access that may be to shared memory
}

func (fn *function) paramBytes() int {
	if len(fn.params) == 0 {
		return 0
	}
	last := fn.params[len(fn.params)-1]
	return last.Offset + last.Size
}

func (fn *function) address() uint64 { return spaceCode.base() + uint64(fn.index) }

// A program is a parsed text.
type program struct {
	source    string
	profiled  bool // each instruction has a step that counts it
	functions []*function
	variables [spaceCode][]*variable

	version, target int    // as in 80 for PTX 8.0, and 90 for sm_90a
	variant         string // the a of sm_90a
	beyondTarget    *SyntaxError

	files map[int]string // by the numbers that .file gives them
	marks []mark         // in order
}

// The shared variables that every program has.
const (
	dynamicShared  = iota
	reservedShared // the driver's, which cooperative groups use
)

func roundUp(n, align int) int { return (n + align - 1) &^ (align - 1) }

// Package machine is the NVIDIA driver, written in Go: a cuda.Table with
// simulated devices behind it.
//
// It has no goroutine. Calls check their arguments and queue work, and work runs
// inside some later call, as late as CUDA allows: see schedule.go. One lock
// guards everything, the race detector included.
//
// Where cuda.h leaves a misuse undefined, the machine refuses the call and adds
// a finding. A plain bad argument is only an error result.
package machine

import (
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver/osthread"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/sim/internal/memory"
	"github.com/weir/weir/sim/internal/race"
	"github.com/weir/weir/sim/internal/span"
)

// MaxDevices is the most devices that a machine may have.
const MaxDevices = 64

// Config describes a machine.
type Config struct {
	Devices   int
	Processes int    // zero is one; each has a context on every device, up to MaxDevices in all
	Capacity  uint64 // of each device
	Seed      uint64 // zero runs all work as late as possible
	Detect    bool
	// What the devices and the driver say that they are. Zero is 7.0, and CUDA 12.0.
	Major, Minor, DriverVersion int

	Profile bool
	Stdout  io.Writer // for printf; nil drops it
}

// Machine is one driver and its devices.
type Machine struct {
	mu       sync.Mutex // guards all of it
	config   Config
	log      race.Log
	detector *race.Detector // nil when it is off
	stats    Stats
	failure  *failure
	blocking
	current call
	view    view

	standIns map[string]StandIn
	profiles []Profile

	contexts  []*context
	processes []process
	captures  []*capture
	scheduler

	space        *memory.Space
	regions      *span.Map[*region]
	reservations *span.Map[*reservation]

	streams   handles[stream]
	events    handles[event]
	modules   handles[module]
	functions handles[function]
	graphs    handles[graph]
	execs     handles[graph]
	pools     handles[pool]
	physicals handles[physical]
	exports   map[uint64]any // the regions and events that have IPC handles
	lastID    uint64
}

var _ cuda.Table = (*Machine)(nil)

// Stats counts what the machine holds and has done. Package sim documents it.
type Stats struct {
	Bytes                            int
	Streams, Events, Modules, Graphs int
	Calls, Allocations, Launches     int
	BytesToHost, BytesToDevice       int
	Waits                            int
	Prefetches                       int
}

// New returns a machine with idle devices.
func New(c Config) *Machine {
	m := &Machine{
		config:       c,
		exports:      map[uint64]any{},
		space:        memory.NewSpace(),
		regions:      span.NewMap[*region](),
		reservations: span.NewMap[*reservation](),

		streams:   newHandles[stream]("stream", 1, true),
		events:    newHandles[event]("event", 2, true),
		modules:   newHandles[module]("module", 3, false),
		functions: newHandles[function]("kernel", 4, false),
		graphs:    newHandles[graph]("graph", 5, false),
		execs:     newHandles[graph]("executable graph", 6, false),
		pools:     newHandles[pool]("memory pool", 7, false),
		physicals: newHandles[physical]("physical allocation", 8, false),
	}
	m.unstalled.L = &m.mu
	if c.Detect {
		m.detector = race.New(&m.log)
	}
	if c.Seed != 0 {
		m.seed, m.random = c.Seed, rand.New(rand.NewPCG(c.Seed, 0))
	}
	for i := range max(c.Processes, 1) {
		m.processes = append(m.processes, process{m, i, map[osthread.ID]thread{}})
		for range c.Devices {
			m.addContext()
		}
	}
	return m
}

// A call is the driver call in progress.
type call struct {
	*Machine
	fn      cuda.Func
	args    []uintptr
	process int
	id      osthread.ID
	thread  thread
	context *context // the thread's current one, or nil
	awaited point    // what it waits for before it returns
}

// needs says what a function asks of its caller, and how a fault affects it.
type needs uint8

const (
	inContext     needs = 1 << iota // a context must be current
	uncaptured                      // it is "potentially unsafe" during a capture
	givesBack                       // it does its job on a lost device, and then reports the fault
	faultless                       // a lost device makes no difference to it
	synchronizing                   // it may wait for all the work on the device
	output                          // its first argument points to its result
)

var functions = [cuda.NumFuncs]struct {
	do func(*call) cuda.Result
	needs
}{
	cuda.Init:                    {(*call).init, faultless},
	cuda.DriverGetVersion:        {(*call).driverGetVersion, faultless | output},
	cuda.DeviceGetCount:          {(*call).deviceGetCount, faultless | output},
	cuda.DeviceGet:               {(*call).deviceGet, faultless | output},
	cuda.DeviceGetName:           {(*call).deviceGetName, faultless | output},
	cuda.DeviceGetAttribute:      {(*call).deviceGetAttribute, faultless | output},
	cuda.DeviceTotalMem:          {(*call).deviceTotalMem, faultless | output},
	cuda.DevicePrimaryCtxRetain:  {(*call).primaryCtxRetain, faultless | output},
	cuda.DevicePrimaryCtxRelease: {(*call).primaryCtxRelease, faultless},
	cuda.DeviceGetUUID:           {(*call).deviceGetUUID, faultless | output},
	cuda.DeviceGetPCIBusID:       {(*call).deviceGetPCIBusID, faultless | output},
	cuda.DeviceCanAccessPeer:     {(*call).canAccessPeer, faultless | output},
	cuda.CtxEnablePeerAccess:     {(*call).enablePeerAccess, inContext | uncaptured},
	cuda.CtxPushCurrent:          {(*call).ctxPush, faultless},
	cuda.CtxPopCurrent:           {(*call).ctxPop, faultless},

	cuda.MemGetInfo:          {(*call).memGetInfo, inContext | output},
	cuda.MemAlloc:            {(*call).memAlloc, inContext | uncaptured | output},
	cuda.MemAllocManaged:     {(*call).memAllocManaged, inContext | uncaptured | output},
	cuda.MemHostAlloc:        {(*call).memHostAlloc, inContext | uncaptured | output},
	cuda.MemFree:             {(*call).memFree, synchronizing | inContext | uncaptured | givesBack},
	cuda.MemFreeHost:         {(*call).memFreeHost, synchronizing | inContext | uncaptured | givesBack},
	cuda.MemPrefetchAsync:    {(*call).prefetch, inContext},
	cuda.MemcpyAsync:         {(*call).memcpy, inContext},
	cuda.MemsetD8Async:       {func(c *call) cuda.Result { return c.memset(1) }, inContext},
	cuda.MemsetD16Async:      {func(c *call) cuda.Result { return c.memset(2) }, inContext},
	cuda.MemsetD32Async:      {func(c *call) cuda.Result { return c.memset(4) }, inContext},
	cuda.MemsetD2D8Async:     {func(c *call) cuda.Result { return c.memset2D(1) }, inContext},
	cuda.MemsetD2D16Async:    {func(c *call) cuda.Result { return c.memset2D(2) }, inContext},
	cuda.MemsetD2D32Async:    {func(c *call) cuda.Result { return c.memset2D(4) }, inContext},
	cuda.Memcpy2DAsync:       {(*call).memcpy2D, inContext},
	cuda.MemcpyPeerAsync:     {(*call).memcpyPeer, inContext},
	cuda.MemAdvise:           {(*call).advise, inContext | uncaptured},
	cuda.PointerGetAttribute: {(*call).pointerAttribute, output},

	cuda.StreamCreateWithPriority: {(*call).streamCreate, inContext | output},
	cuda.StreamDestroy:            {(*call).streamDestroy, givesBack},
	cuda.StreamGetID:              {(*call).streamGetID, 0},
	cuda.StreamGetCtx:             {(*call).streamGetCtx, 0},
	cuda.StreamWaitEvent:          {(*call).streamWaitEvent, inContext},
	cuda.EventCreate:              {(*call).eventCreate, inContext | output},
	cuda.EventDestroy:             {(*call).eventDestroy, givesBack},
	cuda.EventRecord:              {(*call).eventRecord, inContext},
	cuda.EventQuery:               {(*call).eventQuery, uncaptured},
	cuda.EventSynchronize:         {(*call).eventSynchronize, uncaptured},
	cuda.EventElapsedTime:         {(*call).eventElapsed, uncaptured | output},

	cuda.ModuleLoadDataEx:               {(*call).moduleLoad, inContext | uncaptured | output},
	cuda.ModuleUnload:                   {(*call).moduleUnload, synchronizing | inContext | uncaptured | givesBack},
	cuda.ModuleGetFunction:              {(*call).moduleGetFunction, inContext | output},
	cuda.ModuleGetGlobal:                {(*call).moduleGetGlobal, inContext},
	cuda.FuncGetAttribute:               {(*call).funcGetAttribute, inContext | output},
	cuda.FuncSetAttribute:               {(*call).funcSetAttribute, inContext},
	cuda.OccupancyMaxPotentialBlockSize: {(*call).occupancy, inContext | output},
	cuda.LaunchKernel:                   {(*call).launchKernel, inContext},

	cuda.StreamIsCapturing:               {(*call).isCapturing, 0},
	cuda.StreamBeginCapture:              {(*call).beginCapture, 0},
	cuda.StreamEndCapture:                {(*call).endCapture, 0},
	cuda.ThreadExchangeStreamCaptureMode: {(*call).exchangeCaptureMode, faultless | output},
	cuda.GraphCreate:                     {(*call).graphCreate, inContext | output},
	cuda.GraphAddKernelNode:              {(*call).addKernelNode, inContext | output},
	cuda.GraphAddMemcpyNode:              {(*call).addMemcpyNode, inContext | output},
	cuda.GraphInstantiateWithFlags:       {(*call).graphInstantiate, inContext | output},
	cuda.GraphDestroy:                    {func(c *call) cuda.Result { return c.graphs.destroy(c) }, givesBack},
	cuda.GraphLaunch:                     {(*call).graphLaunch, inContext},
	cuda.GraphExecDestroy:                {(*call).graphExecDestroy, givesBack},

	cuda.DeviceGetDefaultMemPool: {(*call).defaultPool, output},
	cuda.MemPoolCreate:           {(*call).poolCreate, uncaptured | output},
	cuda.MemPoolDestroy:          {(*call).poolDestroy, uncaptured | givesBack},
	cuda.MemPoolSetAttribute:     {(*call).poolSetAttribute, uncaptured},
	cuda.MemPoolGetAttribute:     {(*call).poolGetAttribute, 0},
	cuda.MemPoolSetAccess:        {(*call).poolSetAccess, uncaptured},
	cuda.MemPoolTrimTo:           {(*call).poolTrim, uncaptured},
	cuda.MemAllocFromPoolAsync:   {(*call).allocAsync, inContext | output},
	cuda.MemFreeAsync:            {(*call).freeAsync, inContext | givesBack},

	cuda.IPCGetMemHandle:    {(*call).ipcGetMemHandle, inContext | uncaptured | output},
	cuda.IPCOpenMemHandle:   {(*call).ipcOpenMemHandle, inContext | uncaptured | output},
	cuda.IPCCloseMemHandle:  {(*call).ipcCloseMemHandle, synchronizing | inContext | uncaptured | givesBack},
	cuda.IPCGetEventHandle:  {(*call).ipcGetEventHandle, inContext | output},
	cuda.IPCOpenEventHandle: {(*call).ipcOpenEventHandle, inContext | output},

	cuda.MemGetAllocationGranularity: {(*call).granularity, output},
	cuda.MemAddressReserve:           {(*call).addressReserve, uncaptured | output},
	cuda.MemAddressFree:              {(*call).addressFree, uncaptured | givesBack},
	cuda.MemCreate:                   {(*call).memCreate, uncaptured | output},
	cuda.MemRelease:                  {(*call).memRelease, uncaptured | givesBack},
	cuda.MemMap:                      {(*call).memMap, uncaptured},
	cuda.MemUnmap:                    {(*call).memUnmap, synchronizing | uncaptured | givesBack},
	cuda.MemSetAccess:                {(*call).memSetAccess, synchronizing | uncaptured},
}

// Call implements cuda.Table.
func (m *Machine) Call(fn cuda.Func, args []uintptr) cuda.Result { return m.callFrom(0, fn, args) }

func (m *Machine) callFrom(process int, fn cuda.Func, args []uintptr) cuda.Result {
	if fn == cuda.GetErrorName {
		return errorName(cuda.Result(args[0]), args[1])
	}
	id := osthread.Current()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.Calls++
	if m.failure.due(fn) {
		return cuda.Unknown
	}
	f := functions[fn]
	if x := m.processes[process].threads[id].top; x != nil && m.synchronizes && f.needs&synchronizing != 0 {
		m.await(m.ends(x)...)
	}
	c := &m.current
	*c = call{Machine: m, fn: fn, args: args, process: process, id: id, thread: m.processes[process].threads[id]}
	c.context = c.thread.top

	fault := cuda.Success
	if c.context != nil && f.needs&faultless == 0 {
		fault = c.context.fault
	}
	switch {
	case fault != cuda.Success && f.needs&givesBack == 0:
		return fault
	case f.needs&output != 0 && args[0] == 0:
		return cuda.InvalidValue
	case f.needs&inContext != 0 && (c.context == nil || c.context.retained == 0):
		return c.noContext()
	case f.needs&uncaptured != 0 && c.spoilsCaptures():
		return cuda.StreamCaptureUnsupported
	}
	if r := f.do(c); r != cuda.Success {
		return r
	}
	m.runEarly()
	m.await(c.awaited)
	return fault
}

// refuse reports a misuse of the call, and returns r.
func (c *call) refuse(kind race.Kind, r cuda.Result, format string, args ...any) cuda.Result {
	c.log.Add(kind, c.fn.String()+" "+fmt.Sprintf(format, args...)+",", c.log.Here())
	return r
}

// word returns a pointer-sized or 64-bit argument.
func (c *call) word(i int) uint64 { return uint64(c.args[i]) }

// put stores a result where argument i points.
func put[T any](c *call, i int, v T) cuda.Result {
	if c.args[i] == 0 {
		return cuda.InvalidValue
	}
	*hostmem.At[T](c.word(i)) = v
	return cuda.Success
}

// get reads what argument i points to.
func get[T any](c *call, i int) (v T, ok bool) {
	if c.args[i] == 0 {
		return v, false
	}
	return *hostmem.At[T](c.word(i)), true
}

// putString stores text at addr as a C string of at most size bytes, and returns its length.
func putString(addr uint64, size int, text string) int {
	dst := hostmem.Slice[byte](addr, size)
	n := copy(dst[:size-1], text)
	dst[n] = 0
	return n
}

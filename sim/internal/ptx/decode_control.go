package ptx

import "slices"

func (d *decoder) branch() {
	d.take("uni")
	in, labels := instr{op: opBranch}, []operand{d.arg(0)}
	if d.base == "brx" {
		d.require(d.has("idx"))
		table := d.arg(1)
		if table.kind != operandLabels {
			d.wrongOperand(table, "a list of branch targets")
		}
		in.op, in.src[0], labels = opBranchTable, d.src(0, b32), table.parts
	}
	in.targets = make([]int32, len(labels))
	s := d.innermost()
	for i, label := range labels {
		if label.name == "" {
			d.wrongOperand(label, "a label")
		}
		s.jumps = append(s.jumps, jump{label.name, &in.targets[i], d.at})
	}
	d.emit(in)
}

func (d *decoder) terminator() {
	switch d.base {
	case "ret":
		d.take("uni")
		d.leave()
	case "exit":
		d.emit(instr{op: opExit})
	default:
		d.emit(instr{op: opTrap})
	}
}

// leave emits a return from the function.
func (d *decoder) leave() {
	if d.fn.entry {
		d.emit(instr{op: opExit})
		return
	}
	for _, r := range d.results {
		d.pass(opStore, r)
	}
	d.emit(instr{op: opReturn})
}

// call decodes call (results), callee, (arguments), prototype; of which all but the callee may be absent.
func (d *decoder) call() {
	d.take("uni")
	list := func() []operand {
		if d.used < len(d.args) && d.args[d.used].kind == operandList {
			return d.arg(d.used).parts
		}
		return nil
	}
	results, callee, args := list(), d.arg(d.used), list()
	in := instr{op: opCall, call: &callSite{callee: callee.function}}
	known := callee.function
	if known == nil {
		in.src[0], known = d.register(callee, b64), &function{}
		d.arg(d.used)
	}

	argTop := d.argTop
	var before, after []passedReg
	in.call.args, before = d.actuals(args, known.params)
	in.call.results, after = d.actuals(results, known.results)
	for _, r := range before {
		d.pass(opStore, r)
	}
	d.emit(in)
	for _, r := range after {
		d.pass(opLoad, r)
	}
	d.argTop = argTop
}

// actuals places a call's arguments or results. Those that are not .param variables are given one to go through.
func (d *decoder) actuals(list []operand, formals []Param) (places []Param, passed []passedReg) {
	for i, o := range list {
		if v := o.variable; v != nil && v.space == spaceLocal && v.addr >= paramArea {
			places = append(places, Param{int(v.addr - paramArea), v.size})
			continue
		}
		size := int(o.bits / 8)
		if size == 0 && i < len(formals) {
			size = formals[i].Size
		}
		if size != 1 && size != 2 && size != 4 && size != 8 {
			d.wrongOperand(o, "what the function takes")
		}
		places = append(places, d.reserveArg(size, size))
		passed = append(passed, passedReg{o, places[i]})
	}
	return places, passed
}

var (
	barrierReductions = map[string]uint8{"popc": barrierCount, "and": barrierAll, "or": barrierAny}
	shuffleModes      = map[string]uint8{"up": shuffleUp, "down": shuffleDown, "bfly": shuffleXor, "idx": shuffleIndex}
	voteModes         = map[string]uint8{"all": voteAll, "any": voteAny, "uni": voteUniform, "ballot": voteBallot}
	matchModes        = map[string]uint8{"any": matchAny, "all": matchAll}
	reductions        = []string{"add", "min", "max", "and", "or", "xor"}
)

func (d *decoder) barrier() {
	if d.has("warp") {
		d.require(d.has("sync"))
		d.emit(instr{op: opSyncWarp, out: discard, src: [4]slot{3: d.src(0, b32)}})
		return
	}
	d.take("cta")
	d.take("aligned")
	in := instr{op: opBarrier, out: discard}
	first, end := 0, len(d.args)
	switch d.take("sync", "arrive", "red") {
	case "sync":
		in.mode = barrierSync
	case "arrive":
		in.mode = barrierArrive
		d.arg(1)
	case "red":
		if in.mode = needFrom(d, barrierReductions); in.mode == barrierCount {
			in.d = d.dst(d.takeType(kindUnsigned))
		} else {
			d.takeType(kindPred)
			in.out = d.predicateTarget(d.arg(0))
		}
		first, end = 1, min(max(end-1, 2), 3)
		in.p = d.predicate(d.arg(end))
	default:
		d.unsupported()
	}
	in.src = sources(d.src(first, b32), d.constant(0))
	if first+1 < end {
		in.src[1] = d.src(first+1, b32)
	}
	d.emit(in)
}

// warpWide decodes the instructions that pass values among the lanes of a warp.
func (d *decoder) warpWide() {
	t := d.takeType(kindBits | kindInteger | kindPred)
	if d.base == "activemask" {
		d.require(t == b32)
		d.emit(instr{op: opActiveMask, d: d.dst(t)})
		return
	}
	d.require(d.has("sync"))
	in := instr{out: discard}
	value, flag := d.pair()
	switch d.base {
	case "shfl":
		d.require(t == b32)
		in.op, in.mode = opShuffle, needFrom(d, shuffleModes)
		in.src = sources(d.src(1, t), d.src(2, t), d.src(3, t), d.src(4, t))
	case "match":
		d.require(t.bits >= 32)
		in.op, in.mode, in.imm = opMatch, needFrom(d, matchModes), t.mask()
		in.src = [4]slot{0: d.src(1, t), 3: d.src(2, b32)}
	case "redux":
		operation := d.take(reductions...)
		d.require(t.bits == 32 && operation != "")
		in.op, in.scalar = opReduce, atomicUpdate(operation, t)
		in.imm = uint64(slices.Index(reductions, operation))<<8 | uint64(t.kind) // only like meets like
		in.src = [4]slot{0: d.src(1, t), 3: d.src(2, b32)}
	case "vote":
		in.op, in.mode = opVote, needFrom(d, voteModes)
		in.p, in.src[3] = d.predicate(d.arg(1)), d.src(2, b32)
		d.require((in.mode == voteBallot) == (t == b32))
		if in.mode != voteBallot {
			value, flag = flag, value
		}
	}
	in.d, in.out = d.target(value, b32), d.predicateTarget(flag)
	d.emit(in)
}

// elect decodes elect.sync, which picks the lowest of the members.
func (d *decoder) elect() {
	d.require(d.has("sync"))
	leader, elected := d.pair()
	in := instr{op: opReduce, scalar: atomicUpdate("min", b32), d: d.target(leader, b32), out: discard}
	in.src = [4]slot{0: d.lane(), 3: d.src(1, b32)}
	d.emit(in)
	d.compare(d.predicateTarget(elected), equal, b32, in.d, d.lane(), false)
}

func (d *decoder) lane() slot { return d.input(input{kind: inputLane}) }

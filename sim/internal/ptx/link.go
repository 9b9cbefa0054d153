package ptx

import (
	"cmp"
	"slices"
)

// link checks the calls, now that every function is known, and lays out each kernel's shared memory.
func (p *parser) link() {
	for _, fn := range p.prog.functions {
		if len(p.prog.files) > 0 && fn.code != nil {
			source := p.prog.sourceOf(fn.code[len(fn.code)-1].line)
			fn.library = len(source) == 0 || source[len(source)-1].inLibrary()
		}
		for i := range fn.code {
			in := &fn.code[i]
			if in.op != opCall || in.call.callee == nil {
				continue
			}
			switch callee := in.call.callee; {
			case callee.entry:
				p.failAt(int(in.line), "%s is a kernel and cannot be called", callee.name)
			case callee.code == nil && builtins[callee.name] == nil:
				fn.refusal = cmp.Or(fn.refusal, notSupported(int(in.line), "a call to "+callee.name+", which this module does not define,"))
			case !in.call.fits(callee):
				p.failAt(int(in.line), "the arguments or results do not match those of %s", callee.name)
			}
		}
	}
	for _, fn := range p.prog.functions {
		if fn.entry {
			p.prog.linkKernel(fn)
		}
	}
}

// linkKernel gathers the shared variables and the refusals of a kernel and of all that it may call.
func (prog *program) linkKernel(kernel *function) {
	kernel.grain = 8
	var all []*variable
	for _, fn := range prog.reachable(kernel) {
		all = append(all, fn.shared...)
		kernel.refusal = cmp.Or(kernel.refusal, fn.refusal)
		for i := range fn.code {
			if in := &fn.code[i]; in.size != 0 && (in.space == spaceShared || in.space == spaceGeneric || in.op == opCustom) {
				kernel.grain = min(kernel.grain, int(in.size))
			}
		}
	}
	slices.SortFunc(all, func(a, b *variable) int { return a.index - b.index })
	kernel.shared = slices.Compact(all)
	for _, v := range kernel.shared {
		if v.index != reservedShared {
			kernel.sharedBytes = roundUp(kernel.sharedBytes, max(v.align, 1)) + v.size
		}
	}
}

func (prog *program) reachable(kernel *function) []*function {
	found := []*function{kernel}
	seen := map[*function]bool{}
	add := func(fn *function) {
		if !seen[fn] && !fn.entry {
			seen[fn] = true
			found = append(found, fn)
		}
	}
	indirect := false
	for n := 0; n < len(found); n++ {
		for i := range found[n].code {
			switch call := found[n].code[i].call; {
			case call == nil:
			case call.callee != nil:
				add(call.callee)
			case !indirect:
				indirect = true
				for _, fn := range prog.functions {
					if fn.addressTaken {
						add(fn)
					}
				}
			}
		}
	}
	return found
}

package ops

// A CUDAGraph marks a run of kernels that comes round again and again, such as a
// multigrid cycle, so that a GPU can launch the run at once. It changes no result.
//
// The code between Begin and End runs every time, and the graph is used only if
// that code queues just what it did before, so a graph is never stale. The code
// must neither allocate nor free, nor use the stream but through Kernels. If it
// uploads or waits, the kernels are launched one by one. Of nested runs the outer one counts.
type CUDAGraph interface {
	Begin()
	End()
	// Close frees the graphs.
	Close() error
}

// CUDAGrapher is an optional ability of Kernels.
type CUDAGrapher interface {
	NewCUDAGraph() CUDAGraph
	// Flush launches the kernels that have been held back, and ends the run that held them.
	Flush()
}

// Package toolkit calls the libraries of CUDA's toolkit that Weir uses where they
// are installed: NVRTC and NVTX. Neither needs a card. Each is loaded at its first
// use, and stays loaded.
package toolkit

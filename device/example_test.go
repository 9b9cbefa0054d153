package device_test

import (
	"errors"
	"fmt"

	"github.com/weir/weir/device"
)

func Example() {
	d, err := device.Open("cuda:63")
	if errors.Is(err, device.ErrNoDevice) {
		d, _ = device.Open("host")
	}
	defer d.Close()
	fmt.Println(d)
	// Output: host
}

// This needs NVRTC, and a card or the simulator.
func ExampleDevice_Compile() {
	d, _ := device.Open("auto")
	defer d.Close()
	const source = `extern "C" __global__ void scale(float *x) { x[threadIdx.x] *= FACTOR; }`
	module, err := d.Compile("scale.cu", source, "-DFACTOR=2.0f", "-lineinfo")
	if err != nil {
		fmt.Println(err)
		return
	}
	scale, _ := module.Kernel("scale")
	fmt.Println(scale.Occupancy(0))
}
